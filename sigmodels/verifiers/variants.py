"""The registry of training-set variants. To add one, list it in `VARIANTS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch
from torch import Tensor

from sigmodels.data.dataset import ImageDataset
from sigmodels.training.tensors import use_full_precision
from sigmodels.verifiers.base import TrainingSet


@dataclass(frozen=True)
class TrainingVariant:
    """One way to build a training set. All variants train with the same seed and step count.

    Attributes:
        name: The key in step names and JSON results.
        title: The phrase that follows "trained on" in reports.
        extra_sets: The sets added to the real signatures: the DDPM's samples (`generated`) and
            the pen model's writers (`synthetic`).
        augment: Maps a batch of shape (images, 1, height, width) to its augmented version.
    """

    name: str
    title: str
    extra_sets: tuple[Literal["generated", "synthetic"], ...] = ()
    augment: Callable[[Tensor], Tensor] | None = None

    @property
    def heading(self) -> str:
        """The title with a capital first letter."""
        return self.title[0].upper() + self.title[1:]

    def create_training_set(
        self, dataset: ImageDataset, datasets: Mapping[str, str] | None = None
    ) -> TrainingSet:
        """Combine `dataset` with the augmentation. `datasets` names each writer's data set."""
        return TrainingSet(dataset, self.augment, datasets=datasets or {}, variant=self.name)


@cache
def _create_distortion() -> Callable[[Tensor], Tensor]:
    # Importing torchvision creates a cache directory, which must wait until the workspace is set.
    from torchvision.transforms import InterpolationMode, v2

    return v2.RandomChoice(
        [
            v2.Identity(),
            v2.RandomAffine(4, (0.02, 0.03), (0.93, 1.07), 6, InterpolationMode.BILINEAR),
            v2.RandomPerspective(distortion_scale=0.1, p=1),
        ]
    )


def distort_images(images: Tensor) -> Tensor:
    """Apply a small random affine or perspective transform to two thirds of `images`."""
    with use_full_precision(images):
        return torch.stack([_create_distortion()(image) for image in images])


REAL = TrainingVariant("real", "real only")
DISTORTED = TrainingVariant("distorted", "real with distortions", augment=distort_images)
VARIANTS = {
    variant.name: variant
    for variant in (
        REAL,
        DISTORTED,
        TrainingVariant("generated", "real with DDPM samples", ("generated",)),
        TrainingVariant("invented", "real with synthetic writers", ("synthetic",)),
        TrainingVariant("mixed", "real with both generated sets", ("generated", "synthetic")),
    )
}
"""Ordered from the simplest, because a tie in validation selects the first."""
