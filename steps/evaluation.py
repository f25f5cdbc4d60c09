"""Measure the served verdicts of every training variant, once, on the test writers."""

from collections.abc import Sequence
from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import HoldoutSet
from sigmodels.evaluation.metrics.error_rates import Performance, decide_trials
from sigmodels.evaluation.selection.variant_comparison import (
    Candidate,
    Candidates,
    EvaluationConfig,
    VariantComparison,
    compare_variants,
)
from sigmodels.evaluation.served_trials import run_served_trials
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.copies.detector import CopyDetector
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.model import VerificationModel
from sigmodels.verifiers.base import Verifier
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import TrackedRun, track_step


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def evaluate_variants(
    verifiers: list[Verifier],
    candidates: Candidates,
    chosen: Candidate,
    detector: CopyDetector,
    holdout: HoldoutSet,
    preprocessing: PreprocessingConfig,
    config: EvaluationConfig,
) -> Annotated[VariantComparison, "comparison"]:
    """Run the same trials with every variant, so that their differences are paired."""
    with track_step("Measuring on test writers", config) as run:
        feature_store = FeatureStore()
        models = []
        for verifier, candidate in zip(verifiers, candidates.arms, strict=True):
            bundle = Bundle(
                preprocessing=preprocessing,
                rule=candidate.rule,
                copy_detector=detector,
                trained_on={},
                tuned_on={},
                checksums={},
                provenance="A candidate that is not registered.",
            )
            models.append(VerificationModel(candidate.arm, bundle, verifier.export(feature_store)))
        tables = run_served_trials(
            models, holdout.scans, get_image_store(), config.references, config.draws, run.progress
        )
        decisions = {
            model.name: decide_trials(scores, model.bundle.rule)
            for model, scores in zip(models, tables, strict=True)
        }
        result = compare_variants(decisions, candidates.arms, chosen.arm, holdout.datasets)
        for variant, performances in result.test.items():
            log_performance(run, variant, performances)
        for number, performances in enumerate(result.by_dataset.values(), 1):
            log_performance(run, f"dataset_{number}", performances)
        run.log_file("comparison.json", result.model_dump_json())
        return result


def log_performance(run: TrackedRun, prefix: str, performances: Sequence[Performance]) -> None:
    """Log the rates for each number of references as `<prefix>.references_<count>.*`."""
    run.log_metrics({f"{prefix}.references_{p.references}": p.rates for p in performances})
