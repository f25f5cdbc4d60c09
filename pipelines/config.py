"""The configuration of a training run, built from a preset, a file and `--set`."""

from collections.abc import Sequence
from functools import reduce
from importlib import resources
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import yaml
from pydantic import Field, model_validator

from pipelines.settings import SettingsLayer, build_settings, parse_assignment, read_file_layer
from sigmodels.data.splits import SplitConfig
from sigmodels.data.validation import ValidationConfig
from sigmodels.diffusion.config import DiffusionConfig, GenerationConfig
from sigmodels.errors import BadInputError
from sigmodels.evaluation.copy_trials import CopiesConfig
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.evaluation.selection.promotion_checks import PromotionConfig
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING, PreprocessingConfig
from sigmodels.synthetic.training_writers import SyntheticWritersConfig
from sigmodels.training.loop import ComputeConfig
from sigmodels.types import FrozenModel
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.pair_classifier import PairClassifierConfig
from sigmodels.verifiers.registry import VERIFIERS

PRESETS = resources.files(__package__) / "presets"
if TYPE_CHECKING:
    VerifierConfig = Any
else:
    VerifierConfig = reduce(or_, (verifier.Config for verifier in VERIFIERS.values()))


class TrainingConfig(FrozenModel):
    seed: int = 0
    """The seed of all randomness in training."""
    compute: ComputeConfig = ComputeConfig()
    """The device that trains the networks."""
    validation: ValidationConfig = ValidationConfig()
    """The checks that the data must pass before a run starts."""
    split: SplitConfig = SplitConfig()
    """The fractions of new writers in the validation and test splits. The rest are for training."""
    canvas: PreprocessingConfig = OUTLINE_PREPROCESSING
    """The preprocessing of the verifier's input."""
    classifier: PairClassifierConfig = PairClassifierConfig(steps=600)
    """The small forgery classifier of the generator's auxiliary loss."""
    diffusion: DiffusionConfig = DiffusionConfig()
    """The generator, which is a denoising diffusion model (DDPM)."""
    generation: GenerationConfig = GenerationConfig()
    """The samples that the generator adds to the training data."""
    invention: SyntheticWritersConfig = SyntheticWritersConfig()
    """The synthetic writers that the pen model adds to the training data."""
    verifier: VerifierConfig = Field(MatcherConfig(), discriminator="kind")
    """The network that is trained, registered and served. Each kind has its own settings."""
    evaluation: EvaluationConfig = EvaluationConfig()
    """The trials, and the target error rates of the thresholds."""
    copies: CopiesConfig = CopiesConfig()
    """The training data of the copy detector."""
    promotion: PromotionConfig = PromotionConfig()
    """The conditions under which a new model replaces the champion."""

    @property
    def policy(self) -> PromotionPolicy:
        """The settings that promotion needs."""
        return PromotionPolicy(
            evaluation=self.evaluation, promotion=self.promotion, copies=self.copies
        )

    @model_validator(mode="after")
    def _validate_preprocessing(self) -> Self:
        expected = "strokes" if self.canvas.is_traced else self.canvas.kind
        if self.diffusion.canvas.kind != expected:
            raise ValueError(f"with this canvas.kind, diffusion.canvas.kind must be {expected}")
        if self.canvas.kind == "uncropped":
            raise ValueError("canvas.kind cannot be uncropped: signers are stored as crops")
        return self


def load_config(
    preset: str = "cpu", file: Path | None = None, assignments: Sequence[str] = ()
) -> TrainingConfig:
    """Build a run's configuration. Each argument overrides those before it.

    Args:
        preset: The name of a file in `PRESETS`.
        file: A YAML file of settings.
        assignments: `KEY=VALUE` strings.

    Raises:
        BadInputError: The preset, a key or a value is invalid.
    """
    preset_tree = _read_preset(preset)
    layers = [(f"the preset {preset}", preset_tree)]
    if file:
        layers.append(read_file_layer(file))
    kind = _resolve_verifier_kind([*layers, *map(parse_assignment, assignments)])
    defaults = VERIFIERS[kind].Config().model_dump(mode="json")
    # A preset is written for one kind of verifier, so settings that this kind lacks are dropped.
    overrides = preset_tree.get("verifier", {})
    preset_tree["verifier"] = {key: value for key, value in overrides.items() if key in defaults}
    return build_settings(TrainingConfig, layers, assignments, verifier=defaults)


def _resolve_verifier_kind(layers: Sequence[SettingsLayer]) -> str:
    """Return the last `verifier.kind`, which determines the other valid `verifier` keys."""
    kind = TrainingConfig().verifier.kind
    for origin, content in layers:
        match content:
            case {"verifier": {"kind": "stroke_matcher"}}:
                raise BadInputError(
                    f"{origin}: verifier.kind=stroke_matcher can no longer be trained. Remove it, "
                    "with its other verifier and canvas settings, to train the default matcher. "
                    "If a schedule sets it, delete the schedule and create it again. Models that "
                    "were trained with it still load."
                )
            case {"verifier": {"kind": kind}} if str(kind) not in VERIFIERS:
                raise BadInputError(
                    f"{origin}: verifier.kind must be one of {', '.join(VERIFIERS)}."
                )
    return kind


def _read_preset(name: str) -> Any:
    names = sorted(path.name.removesuffix(".yaml") for path in PRESETS.iterdir())
    if name not in names:
        raise BadInputError(f"There is no preset {name!r}. Choose from {', '.join(names)}.")
    return yaml.safe_load((PRESETS / f"{name}.yaml").read_bytes())
