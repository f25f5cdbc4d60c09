"""Fits the linear line-quality score, which is only compared with that of the references.

A forger's slow stroke changes an image's mean descriptor, whatever the signature's shape.
"""

from collections.abc import Callable

import numpy as np

from sigmodels.inference.features import DESCRIPTOR_SIZE
from sigmodels.seeds import derive_seed
from sigmodels.synthetic.training_writers import SYNTHETIC_DATASET
from sigmodels.types import FloatArray, ImageArray
from sigmodels.verifiers.base import TrainingSet

RIDGE_FACTOR = 3
PENALTY_PER_DEVIATION = 0.015
"""The score penalty per within-writer standard deviation of line-quality deficit."""
MIN_WRITERS = 3
MAX_WRITERS = 400
MIN_DEVIATION = 1e-5
MAX_LINE_QUALITY_WEIGHT = 1


def fit_line_quality(
    training: TrainingSet, compute_mean_descriptors: Callable[[ImageArray], FloatArray]
) -> FloatArray:
    """Fit Fisher's discriminant from forged to genuine, excluding synthetic writers.

    Returns:
        Weights of shape (DESCRIPTOR_SIZE,). They are 0 if too few writers have skilled forgeries.
    """
    dataset = training.dataset
    writers = [
        writer
        for writer, (genuine, forged) in dataset.indices_by_writer.items()
        if len(genuine) > 1 and len(forged) and training.datasets.get(writer) != SYNTHETIC_DATASET
    ]
    differences = []
    residuals = []
    for writer in sorted(writers, key=derive_seed)[:MAX_WRITERS]:
        indices = dataset.indices_by_writer[writer]
        genuine = compute_mean_descriptors(dataset.pixels[indices.genuine])
        forged = compute_mean_descriptors(dataset.pixels[indices.forged])
        differences.append(genuine.mean(axis=0) - forged.mean(axis=0))
        residuals.append(genuine - genuine.mean(axis=0))
    if len(writers) < MIN_WRITERS or (within := np.concatenate(residuals)).std() < MIN_DEVIATION:
        return np.zeros(DESCRIPTOR_SIZE, np.float32)
    covariance = np.cov(within.T) + np.cov(np.transpose(differences)) / 2
    ridge = RIDGE_FACTOR * covariance.diagonal().mean() * np.eye(DESCRIPTOR_SIZE)
    direction = np.linalg.solve(covariance + ridge, np.mean(differences, axis=0))
    weights = PENALTY_PER_DEVIATION * direction / (within @ direction).std()
    return weights.clip(-MAX_LINE_QUALITY_WEIGHT, MAX_LINE_QUALITY_WEIGHT)
