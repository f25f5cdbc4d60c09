"""Random sampling helpers that NumPy lacks."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from sigmodels.types import FloatArray

T = TypeVar("T")
Rng = np.random.Generator


def choose_item(items: Sequence[T], rng: Rng) -> T:
    return items[int(rng.integers(len(items)))]


def sample_log_uniform(low: float, high: float, rng: Rng) -> float:
    return float(low * (high / low) ** rng.random())


def sample_noise(shape: Sequence[int], wavelength: float, rng: Rng) -> FloatArray:
    """Sample a 2-D field with a standard deviation near 1, correlated over `wavelength` pixels."""
    knots = rng.standard_normal([int(length / wavelength) + 2 for length in shape[:2]], np.float32)
    return np.asarray(cv2.resize(knots, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))


def binarize_coverage(coverage: np.ndarray, level: float, roughness: float, rng: Rng) -> np.ndarray:
    """Simulate a bitonal scan. A high `level` breaks thin lines, and a low one thickens them."""
    blurred = cv2.GaussianBlur(coverage, (0, 0), rng.uniform(0.6, 1.2))
    threshold = np.maximum(level * (1 + roughness * sample_noise(coverage.shape, 2, rng)), 12)
    return np.uint8(255) * (blurred > threshold)
