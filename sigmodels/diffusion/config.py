"""Settings of the DDPM. The defaults are the small network; `paper.yaml` has the published one."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.types import FrozenModel

TIMESTEPS = 1000
Prediction = Literal["epsilon", "v"]


class UNetConfig(FrozenModel):
    patch: Literal[1, 2, 4, 8] = 4
    """The stride of the stem: the network works on square patches of this size in pixels."""
    widths: tuple[Annotated[int, Field(gt=0, multiple_of=8)], ...] = Field(
        (64, 96, 128), min_length=1
    )
    """The channels at each level."""
    blocks: tuple[PositiveInt, ...] = (1, 1, 1)
    """The residual blocks at each level, in the encoder and again in the decoder."""
    middle_blocks: PositiveInt = 1
    """The residual blocks between the encoder and the decoder."""
    attention_levels: int = Field(0, ge=0)
    """How many of the deepest levels have self-attention. With any, the middle has it too."""
    embedding: int = Field(128, gt=0, multiple_of=8)
    """The size of the timestep and writer embeddings."""
    mean_image: bool = True
    """Whether the network also sees the mean of some of the writer's other signatures."""
    any_writer: bool = True
    """Whether it also sees one of them, and learns to imitate new people. It needs `mean_image`."""

    @property
    def supports_unknown_writers(self) -> bool:
        return self.mean_image and self.any_writer

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if len(self.blocks) != len(self.widths):
            raise ValueError("`blocks` and `widths` must be equally long")
        return self


class AuxiliaryConfig(FrozenModel):
    """The forgery classifier's term in equation 12 of Hong et al."""

    at: Literal["moderate_noise", "first_step"] = "moderate_noise"
    """Which images the classifier sees. `first_step` is as published, and reaches only one
    image in 1,000."""
    weight: float = Field(0.1, ge=0)
    """The weight of the classifier's term in the loss."""
    batch_share: float = Field(0.125, gt=0, le=1)
    """The fraction of each batch that the classifier sees, with `moderate_noise`."""


class DiffusionConfig(FrozenModel):
    canvas: PreprocessingConfig = PreprocessingConfig(height=48, width=96, lightest=0.7)
    unet: UNetConfig = UNetConfig()
    auxiliary: AuxiliaryConfig = AuxiliaryConfig()
    prediction: Prediction = "v"
    """What the network predicts: the noise (`epsilon`), or the velocity (`v`)."""
    noise_levels: Literal["lognormal", "uniform"] = "lognormal"
    """How the noise level of each training image is sampled."""
    standardise: bool = True
    """Scale images to zero mean and unit variance. Otherwise they run from -1 to 1."""
    steps: PositiveInt = 2000
    """The number of updates."""
    batch: PositiveInt = 24
    """The images in a batch, over all devices."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's highest learning rate."""
    muon_learning_rate: PositiveFloat | None = 0.02
    """Muon's learning rate, for the residual blocks' convolutions. With `null`, Adam trains those
    too."""
    decay_share: float = Field(0.5, ge=0, le=1)
    """The final fraction of the steps, over which the learning rate decays to zero."""
    ema: float = Field(0.99, ge=0, lt=1)
    """The decay of the exponential moving average (EMA) of the weights, used for sampling."""

    @model_validator(mode="after")
    def _validate_image_size(self) -> Self:
        stride = self.unet.patch * 2 ** (len(self.unet.widths) - 1)
        if self.canvas.height % stride or self.canvas.width % stride:
            raise ValueError(f"this U-Net needs a canvas whose sides are multiples of {stride}")
        return self


class GenerationConfig(FrozenModel):
    use: Literal["deformations", "samples"] = "deformations"
    """`deformations` warps real strokes towards each sample. `samples` takes the samples
    themselves, as Hong et al. do."""
    stiffness_px: PositiveFloat = 2.5
    """A deformation is smooth over this many of the generator's pixels."""
    shading: float = Field(0.3, ge=0, le=1)
    """A deformation takes this fraction of its shading from the sample."""
    per_writer: PositiveInt = 24
    """The maximum number of genuine samples for one writer."""
    total: PositiveInt = 2000
    """The maximum number of genuine samples over all writers."""
    sampler_steps: int = Field(10, ge=2, le=TIMESTEPS)
    """The denoising steps for each sample."""
    batch: PositiveInt = 32
    """The batch size for sampling."""


REALISTIC_GENERATION = GenerationConfig(stiffness_px=4.5, shading=0.15)
"""For samples that must look real. The default deforms more, which trains a matcher better."""
