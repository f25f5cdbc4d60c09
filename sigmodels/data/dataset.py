"""Preprocessed images in memory, with their writers and labels."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sigmodels.data.manifest import Samples
from sigmodels.types import BoolArray, FloatArray, ImageArray, IndexArray


class WriterIndices(NamedTuple):
    genuine: IndexArray
    forged: IndexArray


@dataclass(frozen=True)
class ImageDataset:
    pixels: ImageArray
    """Shape (N, height, width). The other fields share its first axis."""
    writers: NDArray[np.str_]
    forged: BoolArray
    bitonal: ImageArray | None = None
    """The same signatures after a simulated 1-bit cheque scan."""
    weights: FloatArray | None = None
    """The sample weights, or None if all are 1."""

    @classmethod
    def from_samples(
        cls, samples: Samples, pixels: ImageArray, bitonal: ImageArray | None = None
    ) -> "ImageDataset":
        writers = np.array([sample.writer for sample in samples.samples], dtype=str)
        forged = np.array([sample.label == "forged" for sample in samples.samples], dtype=bool)
        weights = np.array([sample.weight for sample in samples.samples])
        return cls(pixels, writers, forged, bitonal, weights if (weights != 1).any() else None)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: IndexArray | BoolArray) -> "ImageDataset":
        bitonal = None if self.bitonal is None else self.bitonal[rows]
        weights = None if self.weights is None else self.weights[rows]
        return ImageDataset(
            self.pixels[rows], self.writers[rows], self.forged[rows], bitonal, weights
        )

    def __add__(self, other: "ImageDataset") -> "ImageDataset":
        return ImageDataset(
            *map(np.concatenate, zip(self._to_columns(), other._to_columns(), strict=True))
        )

    def _to_columns(self) -> tuple[np.ndarray, ...]:
        bitonal = self.pixels if self.bitonal is None else self.bitonal
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return self.pixels, self.writers, self.forged, bitonal, weights

    def select_genuine(self) -> "ImageDataset":
        return self[~self.forged]

    @cached_property
    def indices_by_writer(self) -> dict[str, WriterIndices]:
        groups = defaultdict(list)
        for index, writer in enumerate(self.writers.tolist()):
            groups[writer].append(index)
        arrays = {writer: np.array(groups[writer]) for writer in sorted(groups)}
        return {
            writer: WriterIndices(indices[~self.forged[indices]], indices[self.forged[indices]])
            for writer, indices in arrays.items()
        }
