"""The forgery classifier of Hong et al., which compares the CHC maps of two images."""

from itertools import pairwise
from typing import Annotated, Literal, Self

import pywt
import torch
from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.data.pairs import FixedPairSampler, PairSampler
from sigmodels.seeds import create_rng, derive_seed
from sigmodels.training.loop import Losses, TrainingContext, run_training_loop
from sigmodels.training.tensors import move_to_device
from sigmodels.types import FrozenModel
from sigmodels.verifiers.base import PairwiseVerifier, TrainingSet
from sigmodels.verifiers.wavelet import CHC


class PairClassifierConfig(FrozenModel):
    kind: Literal["pair_classifier"] = "pair_classifier"
    """The kind of network."""
    wavelet: str = "haar"
    """The wavelet of the high-frequency map, by its name in PyWavelets."""
    widths: tuple[Annotated[int, Field(gt=0, multiple_of=8)], ...] = Field(
        (16, 32, 48), min_length=1
    )
    """The channel count of each encoder level. Each level halves the resolution."""
    steps: PositiveInt = 1000
    """The number of optimizer steps."""
    batch_writers: int = Field(6, ge=2)
    """The number of writers per batch."""
    batch_per_writer: int = Field(4, ge=2)
    """The number of genuine signatures, and of forgeries, per writer in a batch."""
    learning_rate: PositiveFloat = 2e-3
    """The peak learning rate."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""

    @field_validator("wavelet")
    @classmethod
    def _validate_wavelet(cls, name: str) -> str:
        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError("must be a discrete wavelet of PyWavelets, such as haar or db2")
        return name


def _build_conv_block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.GroupNorm(4, outputs),
        nn.LeakyReLU(0.1, inplace=True),
    )


class PairClassifier(PairwiseVerifier):
    """A shared encoder, and a head on the absolute difference and product of its two outputs."""

    kind = "pair_classifier"
    Config = PairClassifierConfig
    encoding_batch_size = 2

    def __init__(self, config: PairClassifierConfig) -> None:
        super().__init__(config)
        width = config.widths[-1]
        self.encoder = nn.Sequential(
            CHC(config.wavelet),
            _build_conv_block(1, config.widths[0], stride=2, kernel=5),
            *(_build_conv_block(*channels, stride=2) for channels in pairwise(config.widths)),
            _build_conv_block(width, width),
        )
        self.head = nn.Sequential(
            nn.Conv2d(2 * width, width, 1),
            nn.LeakyReLU(0.1, inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(width, width),
            nn.LeakyReLU(0.1),
            nn.Linear(width, 1),
        )

    def embed_images(self, images: Tensor) -> Tensor:
        """Return feature maps of shape (images, channels, rows, columns)."""
        return self.encoder(images)

    def compute_forgery_logits(self, references: Tensor, questioned: Tensor) -> Tensor:
        """Return one forgery logit per pair of feature maps."""
        combined = torch.cat([(references - questioned).abs(), references * questioned], dim=1)
        return self.head(combined)[:, 0].float()

    def compute_genuine_logits(self, references: Tensor, questioned: Tensor) -> Tensor:
        """Return the negated forgery logits."""
        return -self.compute_forgery_logits(references, questioned)

    def compute_logit_map(self, images: Tensor) -> Tensor:
        """Classify each cell as a 1x1 feature map."""
        feature_maps = self.encoder(images)
        cells = feature_maps.flatten(2).mT[..., None, None]
        return self.compute_genuine_logits(*cells).view(feature_maps.shape[2:])

    def forward(self, references: Tensor, questioned: Tensor) -> Tensor:
        """Return the probability that each questioned image is a forgery of its reference."""
        logits = self.compute_forgery_logits(self.encoder(references), self.encoder(questioned))
        return logits.sigmoid()

    @classmethod
    def fit(
        cls,
        training: TrainingSet,
        config: PairClassifierConfig,
        seed: int,
        context: TrainingContext,
    ) -> Self:
        """Train with class-balanced binary cross-entropy."""
        torch.manual_seed(derive_seed(seed, cls.kind))
        model = cls(config)
        move_to_device(model, context.device)
        sampler = (
            FixedPairSampler(training.dataset, training.pairs, config.batch_writers)
            if training.pairs
            else PairSampler(training.dataset, config.batch_writers, config.batch_per_writer)
        )
        pixels = torch.tensor(training.dataset.pixels, device=context.device)

        def compute_losses(step: int) -> Losses:
            rows, pairs = sampler.sample_batch(create_rng(seed, "pairs", step))
            features = model.encoder(training.apply_augmentation(pixels[rows, None] / 255))
            # Unlike indexing, index_select accumulates its gradients in a deterministic order.
            columns = torch.tensor(pairs.indices.T, device=context.device)
            operands = (features.index_select(0, column) for column in columns)
            logits = model.compute_forgery_logits(*operands)
            is_forged = torch.tensor(pairs.forged, device=context.device)
            genuine_loss = functional.softplus(logits[~is_forged]).mean()
            forgery_loss = functional.softplus(-logits[is_forged]).mean()
            return {"loss": (genuine_loss + forgery_loss) / 2}

        optimizer = torch.optim.AdamW(
            model.parameters(), config.learning_rate, weight_decay=config.weight_decay
        )
        run_training_loop(
            model,
            [optimizer],
            compute_losses,
            steps=config.steps,
            decay_fraction=0.7,
            seed=seed,
            context=context,
        )
        return model.eval()
