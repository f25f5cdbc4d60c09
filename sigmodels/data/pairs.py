"""Sampling and mining pairs of signatures for training."""

from dataclasses import dataclass
from itertools import combinations, cycle, islice, product

import numpy as np

from sigmodels.data.dataset import ImageDataset
from sigmodels.types import BoolArray, IndexArray

MAX_CANDIDATES = 64


@dataclass(frozen=True)
class Pairs:
    indices: IndexArray
    """Shape (N, 2): the index of the reference image, and that of the questioned one."""
    forged: BoolArray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: IndexArray | BoolArray) -> "Pairs":
        return Pairs(self.indices[rows], self.forged[rows])

    def compact_indices(self) -> "PairBatch":
        unique, inverse = np.unique(self.indices, return_inverse=True)
        return unique, Pairs(inverse.reshape(self.indices.shape), self.forged)


PairBatch = tuple[IndexArray, Pairs]
"""Image indices, and pairs that index into them, so that each image is encoded only once."""


class FixedPairSampler:
    """Samples writers, and returns all of their pairs from a fixed list."""

    def __init__(self, dataset: ImageDataset, pairs: Pairs, writer_count: int) -> None:
        self._pairs = pairs
        self._writer_count = writer_count
        self._writers = np.unique(dataset.writers[pairs.indices[:, 0]], return_inverse=True)[1]

    def sample_batch(self, rng: np.random.Generator) -> PairBatch:
        writers = rng.permutation(self._writers.max() + 1)[: self._writer_count]
        return self._pairs[np.isin(self._writers, writers)].compact_indices()


class PairSampler:
    """Samples writers and images, and forms genuine, skilled-forgery and random-forgery pairs."""

    def __init__(self, dataset: ImageDataset, writer_count: int, images_per_writer: int) -> None:
        self._writers = [rows for rows in dataset.indices_by_writer.values() if len(rows.genuine)]
        self._pairable = [i for i, rows in enumerate(self._writers) if len(rows.genuine) > 1]
        self._writer_count = min(writer_count, len(self._writers))
        self._images_per_writer = images_per_writer

    def sample_batch(self, rng: np.random.Generator) -> PairBatch:
        writers = rng.choice(len(self._writers), self._writer_count, replace=False).tolist()
        if all(len(self._writers[writer].genuine) < 2 for writer in writers):
            writers[0] = rng.choice(self._pairable)
        indices: list[int] = []

        def add_images(candidates: IndexArray) -> range:
            start = len(indices)
            indices.extend(rng.permutation(candidates)[: self._images_per_writer])
            return range(start, len(indices))

        genuine = [add_images(self._writers[writer].genuine) for writer in writers]
        forged = [add_images(self._writers[writer].forged) for writer in writers]
        positives = [pair for references in genuine for pair in combinations(references, 2)]
        negatives: list[tuple[int, int]] = []
        impostors = genuine[1:] + genuine[:1]
        for references, skilled, random in zip(genuine, forged, impostors, strict=True):
            negatives += [*product(references, skilled), *zip(references, random, strict=False)]
        pairs = np.array(positives + negatives)
        return np.array(indices), Pairs(pairs, np.arange(len(pairs)) >= len(positives))


def mine_hard_pairs(
    dataset: ImageDataset, count: int, hard_fraction: float, rng: np.random.Generator
) -> Pairs:
    """Build a fixed list of pairs, round-robin over the writers.

    Args:
        dataset: The images. A writer with no forgeries gets other writers' signatures as such.
        count: The number of pairs, half of which are genuine.
        hard_fraction: The fraction of forged pairs that use the nearest forgery by L1 distance.
        rng: The source of randomness.
    """
    writers = [rows for rows in dataset.indices_by_writer.values() if len(rows.genuine) > 1]
    genuine = np.flatnonzero(~dataset.forged)
    forged = np.arange(count) >= count // 2
    hard = rng.permutation(forged.sum()) < round(hard_fraction * forged.sum())
    pairs = [
        rng.choice(rows.genuine, 2, replace=False) for rows in islice(cycle(writers), count // 2)
    ]
    for rows, is_hard in zip(cycle(writers), hard):
        reference = rng.choice(rows.genuine)
        impostors = rows.forged if len(rows.forged) else np.setdiff1d(genuine, rows.genuine)
        impostors = rng.permutation(impostors)[: MAX_CANDIDATES if is_hard else 1]
        errors = np.abs(dataset.pixels[impostors].astype(np.int16) - dataset.pixels[reference])
        pairs.append(np.array([reference, impostors[errors.sum(axis=(1, 2)).argmin()]]))
    return Pairs(np.array(pairs), forged)
