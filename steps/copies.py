"""Steps that fit and evaluate the copy detector on classical edits and generated imitations."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.diffusion.config import REALISTIC_GENERATION
from sigmodels.diffusion.generation import generate_imitations, uses_deformations
from sigmodels.diffusion.generator import Generator
from sigmodels.evaluation.copy_trials import (
    CopiesConfig,
    Imitator,
    build_copy_trials,
    compute_copy_rates,
)
from sigmodels.inference.copies.detector import CopyDetector
from sigmodels.inference.copies.fitting import fit_detector
from sigmodels.inference.measurements import CopyRates
from sigmodels.training.tensors import move_to_device
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    return compute_code_hash(__name__)


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def fit_copy_detector(
    generator: Generator, scans: list[Samples], config: CopiesConfig
) -> Annotated[CopyDetector, "copy_detector"]:
    """Fit the detector on `scans`, the training and validation splits."""
    with track_step("Fitting the copy detector", config) as run:
        samples = Samples.from_samples(sample for split in scans for sample in split.samples)
        trials = build_copy_trials(
            samples, get_image_store(), config.writers, _create_imitator(generator), run.progress
        )
        run.log_metrics({"examples": trials["kind"].value_counts().to_dict()})
        detector = fit_detector(trials)
        run.log_file("detector.json", detector.model_dump_json(indent=1))
        return detector


@step(cache_policy=CachePolicy(cache_func=compute_cache_key))
def measure_copy_detector(
    detector: CopyDetector, generator: Generator, test: Samples, config: CopiesConfig
) -> Annotated[CopyRates, "copy_rates"]:
    with track_step("Trying copies on test writers", config) as run:
        trials = build_copy_trials(
            test, get_image_store(), config.writers, _create_imitator(generator), run.progress
        )
        rates = compute_copy_rates(trials, detector)
        run.log_metrics(rates)
        return rates


def _create_imitator(generator: Generator) -> Imitator | None:
    if not uses_deformations(generator.config, REALISTIC_GENERATION):
        return None
    move_to_device(generator, "cpu")
    return lambda strokes, count: [
        scan for _, scan in generate_imitations(generator, strokes, count, kind="outline")
    ]
