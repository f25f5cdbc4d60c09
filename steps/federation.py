"""The steps of a federation: at its coordinator, at a site, or simulated in one process."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import HoldoutSet, Samples
from sigmodels.data.splits import MIN_WRITERS_PER_SPLIT, SPLITS, Split
from sigmodels.errors import CheckFailedError
from sigmodels.evaluation.assessment import group_hashes_by_writer
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.federated import superlink, supernode
from sigmodels.federated.coordinator import Coordinator, Federation, get_checkpoint_name
from sigmodels.federated.credentials import Invitation, Roster
from sigmodels.federated.messages import Plan
from sigmodels.federated.participant import Participant
from sigmodels.federated.transport import InProcessTransport
from sigmodels.host import create_listener
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.bundle import Bundle
from sigmodels.registry.names import VERIFIER_MODEL_NAME
from sigmodels.registry.training_record import TrainingRecord
from sigmodels.reports.model_card import render_model_card
from sigmodels.training.loop import ComputeConfig, TrainingContext, resolve_device
from sigmodels.types import FrozenModel
from sigmodels.verifiers.base import Verifier
from steps.progress import log_info
from steps.provenance import compute_code_hash
from steps.registration import STARTER_THRESHOLDS_NOTE, register_challenger
from steps.retraining import VerifierMaterializer
from steps.storage import get_blob_store, get_image_store, get_model_store
from steps.tracking import end_pipeline_run, get_pipeline_run, track_step
from steps.training_context import create_training_context

FederationOutputs = tuple[Annotated[Verifier, "verifier"], Annotated[Federation, "federation"]]
MATERIALIZERS = {"verifier": VerifierMaterializer}


class CoordinatorSettings(FrozenModel):
    """The coordinator's network settings, none of which affects the model."""

    roster_directory: Path
    host: str
    port: int
    min_sites: int
    timeout_seconds: float


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(enable_cache=False, output_materializers=MATERIALIZERS)
def run_coordinator(plan: Plan, settings: CoordinatorSettings) -> FederationOutputs:
    roster = Roster(settings.roster_directory)
    with (
        track_step("Coordinating the sites", plan) as run,
        create_listener(settings.host, settings.port) as listener,
        superlink.serve_superlink(roster, listener, settings.timeout_seconds) as transport,
    ):

        def wait_for_sites() -> None:
            log_info(f"Listening on {settings.host}, port {listener.getsockname()[1]}.")
            previous = None
            while len(online := transport.list_online_sites()) < settings.min_sites:
                if online != previous:
                    offline = ", ".join(sorted(roster.list_members().keys() - online))
                    log_info(f"Waiting for {settings.min_sites - len(online)} of: {offline}")
                previous = online
                time.sleep(superlink.POLL_SECONDS)

        context = create_training_context(run, ComputeConfig(device="cpu"))
        context = replace(context, checkpoint=get_blob_store()[get_checkpoint_name(plan)])
        matcher, federation = Coordinator(plan, transport, context).run_federation(wait_for_sites)
        return matcher, federation


@step(enable_cache=False, output_materializers=MATERIALIZERS)
def run_participant(
    invitation_path: str, splits: list[Samples], log_path: str, compute: ComputeConfig
) -> FederationOutputs:
    """Join a federation. The invitation is passed by path to keep its key out of the run record."""
    invitation = Invitation.from_path(Path(invitation_path))
    with track_step(f"Participating as {invitation.site}") as run:
        log_info(f"Connecting to {invitation.address}. Press Ctrl-C to leave.")
        site = _create_participant(invitation.site, splits, create_training_context(run, compute))
        supernode.run_site(invitation, site.app, lambda: bool(site.result), Path(log_path))
        assert site.result
        matcher, instruction = site.result
        reports = {invitation.site: site.test_report} if site.test_report else {}
        return matcher, Federation(order=instruction, reports=reports)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key), output_materializers=MATERIALIZERS)
def simulate_sites(
    signatures: Samples, splits: list[Samples], plan: Plan, compute: ComputeConfig
) -> FederationOutputs:
    """Run a federation in this process, with each data set as a site."""
    with track_step("Federating in this process", plan) as run:
        apps = {}
        site_context = TrainingContext(resolve_device(compute.device))
        for name, dataset in signatures.group_by_dataset().items():
            images = set(dataset.list_image_hashes())
            site_splits = [
                Samples.from_samples(sample for sample in split.samples if sample.image in images)
                for split in splits
            ]
            for split_name, split in zip(SPLITS, site_splits, strict=True):
                counts = [w.count_label("genuine") for w in split.group_by_writer().values()]
                if sum(count > 1 for count in counts) < MIN_WRITERS_PER_SPLIT:
                    raise CheckFailedError(
                        f"The data set {name} is too small for a site: its {split_name} split "
                        f"needs {MIN_WRITERS_PER_SPLIT} writers with two genuine signatures."
                    )
            apps[name] = _create_participant(name, site_splits, site_context).app
        context = create_training_context(run, compute)
        matcher, federation = Coordinator(plan, InProcessTransport(apps), context).run_federation()
        return matcher, federation


def _create_participant(name: str, splits: list[Samples], context: TrainingContext) -> Participant:
    scans = dict(zip(SPLITS, splits, strict=True))
    store = get_image_store()

    def load_dataset(split: Split, preprocessing: PreprocessingConfig) -> ImageDataset:
        samples = store.preprocess_samples(scans[split], preprocessing, bitonal=split == "train")
        return store.load_dataset(samples)

    return Participant(name, scans, load_dataset, store, context)


@step(enable_cache=False)
def register_federated(
    verifier: Verifier,
    federation: Federation,
    signatures: Samples | None = None,
    train: Samples | None = None,
    validation: Samples | None = None,
    holdout: HoldoutSet | None = None,
) -> Annotated[int, "version"]:
    """Register the challenger, with the local writers if there are any. A coordinator has none."""
    instruction = federation.order
    trained_on = group_hashes_by_writer(train) if train else {}
    tuned_on = group_hashes_by_writer(validation) if validation else {}
    bundle = instruction.to_bundle()
    note = STARTER_THRESHOLDS_NOTE if instruction.borrowed else ""
    local_fields = {
        "trained_on": trained_on,
        "tuned_on": tuned_on,
        "unlisted_writers": max(0, instruction.writers - len(trained_on) - len(tuned_on)),
        "provenance": bundle.provenance + note,
    }
    bundle = Bundle.model_validate(dict(bundle) | local_fields)
    measured = federation.measured
    with track_step("Registering the model") as step_run:
        version = register_challenger(verifier, bundle, measured, step_run)
        title = f"{VERIFIER_MODEL_NAME}, version {version}"
        card = render_model_card(title, bundle, tuple(measured), None)
        get_model_store().registry.set_description(version, card)
        if signatures and holdout:  # For `models promote`.
            policy = PromotionPolicy(evaluation=instruction.plan.evaluation)
            record = TrainingRecord(data=signatures, holdout=holdout, policy=policy)
            record.save(get_blob_store(), version)
        else:  # The coordinator's next federation starts from round 1.
            get_blob_store()[get_checkpoint_name(instruction.plan)].delete()
    run = get_pipeline_run()
    run.set_tag("model_version", str(version))
    run.log_metrics({f"test.references_{rates.references}": rates for rates in measured})
    run.log_file("federation.json", federation.model_dump_json(indent=1))
    end_pipeline_run(run)
    return version
