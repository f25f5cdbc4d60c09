"""Register the selected verifier and the generator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from zenml import step

from sigmodels.data.manifest import Samples
from sigmodels.diffusion.generator import Generator
from sigmodels.evaluation.assessment import group_hashes_by_writer
from sigmodels.evaluation.selection.variant_comparison import Candidate, VariantComparison
from sigmodels.files import compute_checksums
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.bundle import Bundle
from sigmodels.inference.copies.detector import CopyDetector
from sigmodels.inference.measurements import CopyRates, MeasuredRates
from sigmodels.registry.client import GENERATOR_TAG
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.variants import VARIANTS
from steps.storage import get_model_store
from steps.tracking import TrackedRun, track_step

STARTER_THRESHOLDS_NOTE = (
    " It had no skilled forgeries to calibrate on, so its thresholds are the starter's."
)


@step(enable_cache=False)
def register(
    verifiers: list[Verifier],
    chosen: Candidate,
    detector: CopyDetector,
    generator: Generator,
    train: Samples,
    validation: Samples,
    canvas: PreprocessingConfig,
    comparison: VariantComparison,
    copies: CopyRates,
) -> Annotated[int, "version"]:
    """Give the verifier's bundle the alias `challenger`. The same bundle keeps its version."""
    registry = get_model_store().registry
    with track_step("Registering the models") as run, TemporaryDirectory() as temporary:
        directory = Path(temporary, "generator")
        generator.save(directory)
        example_writer = generator.description.writers[0]
        generator_version = registry.register_generator(directory, run.id, example_writer)

        verifier = verifiers[list(VARIANTS).index(chosen.arm)]
        trained_on = group_hashes_by_writer(train)
        tuned_on = group_hashes_by_writer(validation)
        if isinstance(verifier, MatcherTrainer):  # It is cross-fitted.
            trained_on = tuned_on = trained_on | tuned_on
        provenance = f"Trained by the pipeline on {VARIANTS[chosen.arm].title}."
        if chosen.borrowed:
            provenance += STARTER_THRESHOLDS_NOTE
        bundle = Bundle(
            preprocessing=canvas,
            rule=chosen.rule,
            population=chosen.population,
            copy_detector=detector,
            trained_on=trained_on,
            tuned_on=tuned_on,
            checksums={},
            provenance=provenance,
        )
        measured = [rates.to_measured_rates() for rates in comparison.test[chosen.arm]]
        measured[-1] = measured[-1].model_copy(update={"copies": copies})
        tags = {GENERATOR_TAG: str(generator_version)}
        return register_challenger(verifier, bundle, measured, run, tags)


def register_challenger(
    verifier: Verifier,
    bundle: Bundle,
    measured: Sequence[MeasuredRates],
    run: TrackedRun,
    tags: Mapping[str, str] | None = None,
) -> int:
    """Save `verifier` with `bundle`, which gets its checksums here, and return the version."""
    with TemporaryDirectory() as temporary:
        directory = Path(temporary, "bundle")
        verifier.save(directory)
        bundle.with_scorer(verifier.export(), compute_checksums(directory)).write(directory)
        registry = get_model_store().registry
        return registry.register_challenger(directory, run.id, measured, tags or {})
