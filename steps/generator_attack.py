"""Attacks the selected verifier with the generator. The result is only reported."""

from typing import Annotated

from zenml import step
from zenml.config import CachePolicy

from sigmodels.data.manifest import Samples
from sigmodels.diffusion.generator import Generator
from sigmodels.evaluation.audits.generator_attack import AttackResult, run_generator_attack
from sigmodels.evaluation.selection.variant_comparison import Candidate
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.training.tensors import move_to_device
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.variants import VARIANTS
from steps.provenance import compute_code_hash
from steps.storage import get_image_store
from steps.tracking import track_step


def compute_cache_key() -> str:
    """Hash the code that this module's steps depend on."""
    return compute_code_hash(__name__)


@step(name="attack", cache_policy=CachePolicy(cache_func=compute_cache_key))
def measure_generator_attack(
    generator: Generator,
    verifiers: list[Verifier],
    chosen: Candidate,
    test: Samples,
    preprocessing: PreprocessingConfig,
) -> Annotated[AttackResult, "attack"]:
    """Measure how often imitations of the test writers are accepted."""
    with track_step("Trying the generator as a forger") as run:
        move_to_device(generator, "cpu")
        scorer = verifiers[list(VARIANTS).index(chosen.arm)].export()
        result = run_generator_attack(
            generator, scorer, chosen.rule, test, get_image_store().load_strokes, preprocessing
        )
        run.log_metrics(result)
        return result
