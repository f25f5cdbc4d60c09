"""The settings of the three reproductions."""

from typing import ClassVar

from pydantic import Field

from pipelines.config import load_config
from pipelines.settings import SettingsLayer
from sigmodels.data.validation import ValidationConfig
from sigmodels.diffusion.config import DiffusionConfig, GenerationConfig, UNetConfig
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING, PreprocessingConfig
from sigmodels.inference.imagenet import DENSENET, MOBILENET, RESNET
from sigmodels.papers.federated import ClientsConfig
from sigmodels.training.loop import ComputeConfig
from sigmodels.types import FrozenModel
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.pair_classifier import PairClassifierConfig
from sigmodels.verifiers.siamese import SiameseConfig


class PaperConfig(FrozenModel):
    pretrained: ClassVar[tuple[str, ...]] = (RESNET,)
    seed: int = 0
    """The seed of all random choices in training."""
    compute: ComputeConfig = ComputeConfig()
    validation: ValidationConfig = ValidationConfig()
    canvas: PreprocessingConfig = OUTLINE_PREPROCESSING
    """The preprocessing for our matcher."""
    matcher: MatcherConfig = MatcherConfig()
    evaluation: EvaluationConfig = EvaluationConfig(references=(1,))

    @property
    def note(self) -> str:
        """The caption above the tables."""
        return "In percent, with 95% intervals from resampling writers."


class DiffusionPaper(PaperConfig):
    classifier: PairClassifierConfig = PairClassifierConfig(steps=1833, batch_writers=3)
    """100 epochs of 55 writers."""
    diffusion: DiffusionConfig = DiffusionConfig(
        unet=UNetConfig(any_writer=False), steps=700, batch=16
    )
    """Each protocol sets its canvas's kind."""
    generation: GenerationConfig = GenerationConfig(use="samples", per_writer=12)

    def get_generator_configs(self, canvas: PreprocessingConfig) -> dict[str, DiffusionConfig]:
        auxiliary = self.diffusion.model_copy(update={"canvas": canvas})
        unweighted = auxiliary.auxiliary.model_copy(update={"weight": 0})
        return {
            "auxiliary": auxiliary,
            "plain": auxiliary.model_copy(update={"auxiliary": unweighted}),
        }

    @property
    def note(self) -> str:
        diffusion = self.diffusion
        published = load_config("paper")
        if (diffusion, self.generation) == (published.diffusion, published.generation):
            return f"{super().note} The generator and its schedule are the published ones."
        return (
            f"{super().note} The generator is not the published one: it has up to "
            f"{max(diffusion.unet.widths)} channels, generates images of "
            f"{diffusion.canvas.height}×{diffusion.canvas.width} pixels "
            f"and trains for {diffusion.steps:,} steps."
        )


class SiamesePaper(PaperConfig):
    pretrained = RESNET, MOBILENET
    siamese: SiameseConfig = SiameseConfig()
    test_pairs: int = Field(495, ge=2)
    """The number of test pairs."""


class FederatedPaper(PaperConfig):
    pretrained = RESNET, DENSENET
    evaluation: EvaluationConfig = EvaluationConfig()
    federation: ClientsConfig = ClientsConfig()


def load_published_generator_layer() -> SettingsLayer:
    return "the preset paper", load_config("paper").model_dump(
        mode="json", include={"diffusion", "generation"}
    )
