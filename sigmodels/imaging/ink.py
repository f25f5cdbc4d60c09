"""Background removal and binarisation."""

from dataclasses import dataclass

import cv2
import numpy as np

from sigmodels.imaging.components import Components
from sigmodels.types import BoolArray, FloatArray, ImageArray

BLUR_PX = 0.9
MIN_CONTRAST = 0.06
MIN_CONTRAST_TO_NOISE = 7
HYSTERESIS_RATIO = 0.45
"""The low hysteresis threshold, as a fraction of Otsu's."""
MIN_PEAK_FRACTION = 0.45
"""A stroke's edge lies at this fraction of its local peak darkness, whatever its weight."""
MAX_STROKE_WIDTH_PX = 31

# With OpenCV's own threads, the last digits of a result depend on the load.
cv2.setNumThreads(1)


@dataclass(frozen=True)
class Ink:
    darkness: FloatArray
    """Shape (H, W): the fraction of the paper's brightness that each pixel absorbs."""
    mask: BoolArray


def blur_image(image: np.ndarray, sigma: float = BLUR_PX) -> FloatArray:
    blurred = cv2.GaussianBlur(image.astype(np.float32, copy=False), (0, 0), sigma)
    return np.asarray(blurred, dtype=np.float32)


def resize_image(grey: ImageArray, height: int, width: int) -> ImageArray:
    size = max(width, 1), max(height, 1)
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), dtype=np.uint8)


def is_light_on_dark(grey: ImageArray) -> bool:
    """Detect a tablet's light strokes on a dark background, but not a sheet on a dark desk."""
    stride = max(1, max(grey.shape) // 600)
    sample = np.ascontiguousarray(grey[::stride, ::stride])
    if 2 * np.count_nonzero(sample >= 128) > sample.size:
        return False
    residual = sample.astype(np.float32) - cv2.medianBlur(sample, MAX_STROKE_WIDTH_PX)
    return bool((residual**3).sum() > 0)


def normalize_polarity(grey: ImageArray) -> ImageArray:
    """Return the image with dark ink on a light background."""
    return 255 - grey if is_light_on_dark(grey) else grey


def compute_darkness(grey: ImageArray) -> FloatArray:
    """Return (H, W) darkness relative to the local background, which cancels shadows and desks."""
    size = max(MAX_STROKE_WIDTH_PX, min(grey.shape) // 16) | 1
    # Edge padding makes a sliver of desk at the border too wide to count as a stroke.
    padded = np.pad(cv2.medianBlur(grey, 3), size, mode="edge")
    paper = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((size, size), np.uint8))
    paper = paper[size:-size, size:-size]
    min_paper_level = max(1, int(paper.max()) // 2)  # Darker regions are mostly sensor noise.
    darkness = (paper - grey.astype(np.float32)) / np.maximum(paper, min_paper_level)
    return darkness - _estimate_noise(darkness)[0]  # Closing is biased to the brightest noise.


def estimate_noise_floor(darkness: FloatArray) -> float:
    """Return the lowest darkness that is not paper texture."""
    return max(MIN_CONTRAST, MIN_CONTRAST_TO_NOISE * _estimate_noise(darkness)[1])


def _estimate_noise(darkness: FloatArray) -> tuple[float, float]:
    """Estimate the paper's mean and deviation from low quantiles, as most of a crop may be ink."""
    stride = max(2, max(darkness.shape) // 200)
    ordered = np.sort(darkness[::stride, ::stride], axis=None)  # Ties slow np.percentile tenfold.
    positions = np.array([0.1, 0.3]) * (len(ordered) - 1)
    p10, p30 = np.interp(positions, np.arange(len(ordered)), ordered).tolist()
    deviation = (p30 - p10) / 0.757  # Their distance in a standard normal distribution.
    return p30 + 0.524 * deviation, deviation


def binarize_ink(darkness: FloatArray, noise_floor: float) -> BoolArray:
    """Apply Otsu's threshold with hysteresis to the smoothed (H, W) `darkness`."""
    levels = np.clip(255 * darkness, 0, 255).astype(np.uint8)
    otsu, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    # On a large, noisy sheet with little ink, Otsu's threshold would fall inside the noise.
    high = max(otsu, 255 * noise_floor)
    low = max(HYSTERESIS_RATIO * high, 255 * noise_floor)
    peaks = cv2.dilate(levels, np.ones((7, 7), np.uint8))
    threshold_by_peak = np.clip(MIN_PEAK_FRACTION * np.arange(256), low, 255).astype(np.uint8)
    components = Components.from_mask(levels > cv2.LUT(peaks, threshold_by_peak))
    selected = np.zeros(components.count, dtype=bool)
    selected[components.labels[levels.ravel()[components.flat_indices] > high]] = True
    return components.to_mask(selected)
