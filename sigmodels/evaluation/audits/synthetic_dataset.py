"""Renders the synthetic writers, and drops unusable and duplicate signatures."""

from contextlib import suppress
from itertools import chain

import numpy as np

from sigmodels.data.dataset import ImageDataset
from sigmodels.errors import UnusableImageError
from sigmodels.evaluation.audits.screening import compute_shape_vectors
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.synthetic.training_writers import (
    SYNTHETIC_DATASET,
    SyntheticWritersConfig,
    generate_writer,
)
from sigmodels.types import FrozenModel, ImageArray

COPY_DISTANCE = 0.02
"""Below this cosine distance, two images are as similar as two scans of one signature."""


class SynthesisStatistics(FrozenModel):
    writers: int
    drawn: int
    unusable: int
    """The number that preprocessing rejected, as it would a user's scan."""
    copies: int

    @property
    def retained_count(self) -> int:
        """The number of signatures in the data set."""
        return self.drawn - self.unusable - self.copies


def build_synthetic_dataset(
    config: SyntheticWritersConfig,
    preprocessing: PreprocessingConfig,
    seed: int,
    progress: ProgressCallback = ignore_progress,
) -> tuple[ImageDataset, SynthesisStatistics]:
    """Generate scans of synthetic writers, and preprocess them exactly like real scans."""

    def render_writer(index: int) -> list[tuple[ImageArray, str, bool]]:
        writer = f"{SYNTHETIC_DATASET}/{index}"
        rows = []
        for label, scan in generate_writer(index, config.per_writer, seed):
            with suppress(UnusableImageError):
                rows.append((preprocessing.preprocess_scan(scan), writer, label == "forged"))
        return rows

    writers = map_threaded(render_writer, range(config.writers), config.writers, progress)
    dataset = ImageDataset(*map(np.array, zip(*chain.from_iterable(writers), strict=True)))
    is_copy = np.zeros(len(dataset), bool)
    for indices in map(np.concatenate, dataset.indices_by_writer.values()):
        vectors = compute_shape_vectors(dataset.pixels[indices])
        is_copy[indices] = np.tril(vectors @ vectors.T > 1 - COPY_DISTANCE, -1).any(axis=1)
    total = 2 * config.writers * config.per_writer
    statistics = SynthesisStatistics(
        writers=config.writers, drawn=total, unusable=total - len(dataset), copies=is_copy.sum()
    )
    return dataset[~is_copy], statistics
