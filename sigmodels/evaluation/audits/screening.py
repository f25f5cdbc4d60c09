"""Filters the generator's samples, and compares their quality with that of real signatures."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from skimage.metrics import structural_similarity

from sigmodels.data.dataset import ImageDataset
from sigmodels.evaluation.audits.shortcuts import FOLD_COUNT, compute_probe_eer
from sigmodels.evaluation.metrics.intervals import Estimate
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.seeds import create_rng
from sigmodels.training.tensors import to_image_tensor
from sigmodels.types import BoolArray, FloatArray, FrozenModel, ImageArray
from sigmodels.verifiers.wavelet import CHC

SHAPE_SIZE = 48, 24
SHAPE_BLUR_SIGMA = 0.7
COPY_PERCENTILE = 1
"""A copy is nearer to a training image than this percentile of the real signatures."""
MIN_INK_FRACTION = 0.25
"""A blank sample has less than this fraction of its writer's median ink."""
MAX_REAL_QUERIES = 2000
MIN_PROBE_IMAGES = 20
MAX_PROBE_IMAGES = 400
_BATCH_SIZE = 256


class SampleQuality(FrozenModel):
    """Metrics of generated or real signatures. A metric is None if there are too few images."""

    attributed_percent: float | None
    spread: float | None
    nearest_training: float | None
    ssim: float | None
    rmse: float | None


class ScreeningResult(FrozenModel):
    generated: int
    blanks: int
    copies: int
    samples: SampleQuality
    real: SampleQuality
    forgeries: int = 0
    forgeries_dropped: int = 0
    """The number of generated forgeries that were blank or copies of a training image."""
    probe_eer_percent: Estimate | None = None
    """The EER of classifying generated against real by the matcher's features. Chance is 50."""

    @property
    def retained_count(self) -> int:
        """The number of generated genuine signatures that passed."""
        return self.generated - self.blanks - self.copies

    @property
    def copies_percent(self) -> float:
        """The percentage of generated genuine signatures that were copies."""
        return 100 * self.copies / self.generated


class _Neighbors(NamedTuple):
    distances: FloatArray
    attributed: FloatArray
    """1 or 0, or NaN if the writer has only one training image."""


def screen_samples(
    generated: ImageDataset, real: ImageDataset, memorized: ImageArray | None = None
) -> tuple[BoolArray, ScreeningResult]:
    """Detect blank samples and copies of training images.

    Args:
        generated: The generator's samples.
        real: The genuine signatures that the generator was trained on.
        memorized: `real` after a round trip through the generator's lower resolution. Pass it if
            the samples took that path, on which even an exact copy differs from its original.

    Returns:
        The mask of samples to retain, and metrics that include the copies but not the blanks.
    """
    real_ink = real.pixels.mean(axis=(1, 2))
    median_ink = {
        writer: np.median(real_ink[indices.genuine])
        for writer, indices in real.indices_by_writer.items()
    }
    min_ink = MIN_INK_FRACTION * np.array([median_ink[writer] for writer in generated.writers])
    retained = generated.pixels.mean(axis=(1, 2)) > min_ink
    samples = generated[retained]
    real_queries = real[np.sort(create_rng("probes").permutation(len(real))[:MAX_REAL_QUERIES])]

    gallery = compute_shape_vectors(real.pixels)
    real_neighbors = _find_neighbors(real_queries, real, gallery, in_gallery=True)
    sample_neighbors = _find_neighbors(samples, real, gallery, in_gallery=False)
    distances = sample_neighbors.distances
    if memorized is not None:
        memorized_gallery = compute_shape_vectors(memorized)
        vectors = compute_shape_vectors(samples.pixels)
        distances = np.minimum(distances, [1 - (memorized_gallery @ row).max() for row in vectors])
    is_copy = distances < np.percentile(real_neighbors.distances, COPY_PERCENTILE)
    retained[retained] = ~is_copy
    return retained, ScreeningResult(
        generated=len(generated),
        blanks=len(generated) - len(samples),
        copies=int(is_copy.sum()),
        samples=_measure_quality(samples, sample_neighbors, real),
        real=_measure_quality(real_queries, real_neighbors, real),
    )


def screen_forgeries(generated: ImageDataset, real: ImageDataset) -> BoolArray:
    """Return the mask of generated forgeries to retain. `real` includes both labels."""
    if not len(generated):
        return np.zeros(0, bool)
    return screen_samples(
        replace(generated, forged=np.zeros(len(generated), bool)),
        replace(real, forged=np.zeros(len(real), bool)),
    )[0]


def run_rendering_probe(
    generated: ImageDataset, real: ImageDataset, matcher: MatcherRuntime
) -> Estimate | None:
    """Return the EER of detecting generated images by their mean descriptors, if data suffices."""
    common_writers = sorted({*generated.writers} & {*real.writers})
    classes = [dataset[np.isin(dataset.writers, common_writers)] for dataset in (real, generated)]
    count = min(*map(len, classes), MAX_PROBE_IMAGES)
    classes = [data[create_rng("probe").permutation(len(data))[:count]] for data in classes]
    writers = np.concatenate([data.writers for data in classes]).tolist()
    if count < MIN_PROBE_IMAGES or len(set(writers)) < FOLD_COUNT:
        return None
    features = np.concatenate([matcher.compute_mean_descriptors(data.pixels) for data in classes])
    return compute_probe_eer(features, writers, [True] * count + [False] * count)


def compute_shape_vectors(images: ImageArray) -> FloatArray:
    """Return a blurred, centered thumbnail of each image as a unit vector, for cosine distances."""
    vectors = np.zeros((len(images), np.prod(SHAPE_SIZE)), dtype=np.float32)
    for vector, image in zip(vectors, images, strict=True):
        thumbnail = cv2.resize(image.astype(np.float32), SHAPE_SIZE, interpolation=cv2.INTER_AREA)
        blurred = np.sqrt(cv2.GaussianBlur(thumbnail, (0, 0), SHAPE_BLUR_SIGMA)).ravel()
        centered = blurred - blurred.mean()
        vector[:] = centered / (np.linalg.norm(centered) or 1)
    return vectors


def _find_neighbors(
    queries: ImageDataset, real: ImageDataset, gallery: FloatArray, in_gallery: bool
) -> _Neighbors:
    """Attribute each query to the writer of its nearest training image.

    The nearest image of the query's own writer is excluded. For a real query that is the query
    itself, and for a generated one it is the image that it may have copied.
    """
    neighbors = _Neighbors(*np.zeros((2, len(queries))))
    for start in range(0, len(queries), _BATCH_SIZE):
        batch = 1 - compute_shape_vectors(queries.pixels[start : start + _BATCH_SIZE]) @ gallery.T
        for row, distances in enumerate(batch, start):
            genuine = real.indices_by_writer[queries.writers[row]].genuine
            minimum = distances.min()
            distances[genuine[distances[genuine].argmin()]] = np.inf
            neighbors.distances[row] = distances.min() if in_gallery else minimum
            neighbors.attributed[row] = (
                distances.argmin() in genuine if len(genuine) > 1 else np.nan
            )
    return neighbors


def _measure_quality(
    dataset: ImageDataset, neighbors: _Neighbors, real: ImageDataset
) -> SampleQuality:
    spreads = []
    for genuine, _ in dataset.indices_by_writer.values():
        if len(genuine) > 1:
            vectors = compute_shape_vectors(dataset.pixels[genuine])
            spreads.append((1 - vectors @ vectors.T)[np.triu_indices(len(genuine), 1)].mean())
    ssim, rmse = _compare_chc_maps(dataset, real)
    return SampleQuality(
        attributed_percent=_compute_nan_mean(100 * neighbors.attributed),
        spread=_compute_nan_mean(np.array(spreads)),
        nearest_training=_compute_nan_mean(neighbors.distances),
        ssim=_compute_nan_mean(ssim),
        rmse=_compute_nan_mean(rmse),
    )


@torch.inference_mode()
def _compare_chc_maps(dataset: ImageDataset, real: ImageDataset) -> FloatArray:
    """Return the SSIM and RMSE (2, images) of each CHC map against another genuine signature's."""
    chc = CHC()
    rng = create_rng("references")
    metrics = []
    for image, writer in zip(dataset.pixels, dataset.writers, strict=True):
        genuine = (real.pixels[row] for row in rng.permutation(real.indices_by_writer[writer][0]))
        reference = next((other for other in genuine if not np.array_equal(other, image)), None)
        if reference is not None:
            first, second = chc(to_image_tensor(np.stack([image, reference]), "cpu"))[:, 0].numpy()
            ssim = structural_similarity(first, second, data_range=1)
            metrics.append((ssim, np.sqrt(np.mean((first - second) ** 2))))
    return np.array(metrics).reshape(-1, 2).T


def _compute_nan_mean(values: FloatArray) -> float | None:
    valid = values[~np.isnan(values)]
    return float(valid.mean()) if len(valid) else None
