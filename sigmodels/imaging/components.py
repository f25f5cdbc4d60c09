"""Operations on sparse masks, which visit only the foreground pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from sigmodels.types import BoolArray, IndexArray


@dataclass(frozen=True)
class Components:
    """The connected components of an (H, W) mask."""

    shape: tuple[int, ...]
    flat_indices: IndexArray
    """The foreground pixels, as indices into the flattened mask."""
    labels: IndexArray
    """The component of each foreground pixel, from 1."""
    count: int
    """Includes the background, which has label 0."""

    @classmethod
    def from_mask(cls, mask: BoolArray) -> "Components":
        count, labels = cv2.connectedComponents(mask.view(np.uint8))
        indices = np.flatnonzero(mask)
        return cls(mask.shape, indices, labels.ravel()[indices].astype(np.intp), count)

    def compute_stats(self) -> IndexArray:
        """Return (count, 5): left, top, width, height and area. OpenCV is several times slower."""
        starts = np.full((2, self.count), max(self.shape))
        ends = np.zeros((2, self.count), int)
        for axis, values in enumerate(reversed(np.divmod(self.flat_indices, self.shape[1]))):
            np.minimum.at(starts[axis], self.labels, values)
            np.maximum.at(ends[axis], self.labels, values + 1)
        areas = np.bincount(self.labels, minlength=self.count)
        return np.column_stack([*starts, *np.maximum(ends - starts, 0), areas])

    def to_mask(self, selected: BoolArray) -> BoolArray:
        """Return the (H, W) mask of the components for which the (count,) `selected` is true."""
        mask = np.zeros(self.shape, dtype=bool)
        mask.ravel()[self.flat_indices] = selected[self.labels]
        return mask


def find_nonzero(mask: BoolArray) -> IndexArray:
    """Return (N, 2) rows and columns: a faster `np.argwhere`."""
    return np.column_stack(np.divmod(np.flatnonzero(mask), mask.shape[1]))


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks scaled to 0-1. Ties get their average rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(values)


def dilate_mask(mask: BoolArray, radius_px: float) -> BoolArray:
    size = 2 * round(radius_px) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((size, size), np.uint8)).view(bool)
