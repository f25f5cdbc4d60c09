"""Typed batches of encoded images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from sigmodels.types import FloatArray, ImageArray, IndexArray


@dataclass(frozen=True)
class Features:
    """Base class of a batch whose fields are arrays with one row per image."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: int | slice | list[int] | IndexArray | None) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def astype(self, dtype: DTypeLike) -> Self:
        """Cast the floating-point fields to `dtype`."""
        arrays = vars(self).values()
        return type(self)(
            *(array.astype(dtype) if array.dtype.kind == "f" else array for array in arrays)
        )

    def quantize(self) -> Self:
        """Round to the precision of stored templates, so that storage changes no score."""
        return self.astype(np.float16)

    @classmethod
    def from_rows(cls, rows: Sequence[Self]) -> Self:
        """Stack the features of single images along a new first axis."""
        return cls(*(np.stack([getattr(row, name) for row in rows]) for name in vars(rows[0])))


@dataclass(frozen=True)
class Embeddings(Features):
    """The output of a pairwise network's encoder.

    Attributes:
        values: Shape (images, ...).
    """

    values: FloatArray


@dataclass(frozen=True)
class LocalFeatures(Features):
    """Local descriptors of the grid cells with the most ink, in descending order of ink.

    Attributes:
        positions: Shape (..., cells, 2): x and y from the image center, in twelfths of its height.
        descriptors: Shape (..., cells, channels), L2-normalized.
        weights: Shape (..., cells). They sum to 1, or to 0 for a blank image.
    """

    positions: FloatArray
    descriptors: FloatArray
    weights: FloatArray

    def compute_mean_descriptor(self) -> FloatArray:
        """Return the weighted mean descriptor, of shape (..., channels)."""
        weights = self.weights[..., None, :].astype(np.float32, copy=False)
        return (weights @ self.descriptors.astype(np.float32, copy=False))[..., 0, :]


@dataclass(frozen=True)
class AlignableFeatures(LocalFeatures):
    """Local features, with the inputs of rotation alignment.

    Attributes:
        polar_descriptors: Shape (images, size). They propose the rotations of a pair.
        images: Shape (images, height, width). A proposed rotation is extracted from these.
    """

    polar_descriptors: FloatArray
    images: ImageArray
