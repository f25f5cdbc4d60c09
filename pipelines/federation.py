"""The pipelines of `inkproof federate`, and their settings."""

from typing import Any

from zenml import pipeline

from sigmodels.data.splits import SplitConfig
from sigmodels.data.validation import ValidationConfig
from sigmodels.federated.messages import Plan
from sigmodels.training.loop import ComputeConfig
from sigmodels.types import FrozenModel
from steps.federation import (
    CoordinatorSettings,
    register_federated,
    run_coordinator,
    run_participant,
    simulate_sites,
)
from steps.ingestion import begin, ingest
from steps.preparation import split_writers
from steps.validation import validate


class SiteConfig(FrozenModel):
    compute: ComputeConfig = ComputeConfig()
    validation: ValidationConfig = ValidationConfig()
    split: SplitConfig = SplitConfig()


class SimulationConfig(Plan, SiteConfig):
    @property
    def plan(self) -> Plan:
        return Plan(**{name: getattr(self, name) for name in Plan.model_fields})


@pipeline
def coordination(plan: Plan, settings: CoordinatorSettings) -> None:
    begin(config=plan.model_dump(mode="json"))
    verifier, state = run_coordinator(plan=plan, settings=settings, id="federate", after="begin")
    register_federated(verifier=verifier, federation=state, id="register")


@pipeline
def participation(
    sources: list[str], invitation_path: str, log_path: str, config: SiteConfig
) -> None:
    splits, local_data = _split_data(sources, config, as_sites=False)
    verifier, state = run_participant(
        invitation_path=invitation_path,
        splits=splits,
        log_path=log_path,
        compute=config.compute,
        id="federate",
    )
    register_federated(verifier=verifier, federation=state, **local_data, id="register")


@pipeline
def simulation(sources: list[str], config: SimulationConfig) -> None:
    splits, local_data = _split_data(sources, config, as_sites=True)
    verifier, state = simulate_sites(
        signatures=local_data["signatures"],
        splits=splits,
        plan=config.plan,
        compute=config.compute,
        id="federate",
    )
    register_federated(verifier=verifier, federation=state, **local_data, id="register")


def _split_data(
    sources: list[str], config: SiteConfig, as_sites: bool
) -> tuple[list[Any], dict[str, Any]]:
    """Return the three splits, and the artifacts that `register_federated` takes."""
    begin(config=config.model_dump(mode="json"))
    manifest = ingest(sources=sources, after="begin")
    signatures, _ = validate(manifest=manifest, config=config.validation)
    train, validation, test, holdout, _ = split_writers(
        signatures=signatures, config=config.split, as_sites=as_sites
    )
    artifacts = {"signatures": signatures, "train": train, "validation": validation}
    return [train, validation, test], artifacts | {"holdout": holdout}
