"""Estimates the rotation between two signatures from their polar descriptors."""

import cv2
import numpy as np

from sigmodels.imaging.framing import InkMoments, compute_stretch
from sigmodels.types import FloatArray, ImageArray, IndexArray

RING_COUNT = 8
HARMONIC_COUNT = 24
SECTOR_COUNT = 120
ANGLES = np.arange(0, 360, 5)
MAX_INTENSITY = 70
"""Intensities are clipped, so that the descriptor encodes ink position and not pen pressure."""

_RADIAL_BINS = 4 * RING_COUNT
_RING_WEIGHTS = np.exp(-(((np.arange(_RADIAL_BINS) - 1.5 - 4 * np.c_[:RING_COUNT]) / 2.5) ** 2) / 2)
_PHASES = np.outer(np.arange(1, HARMONIC_COUNT + 1), np.radians(ANGLES))
_FOURIER_BASIS = np.exp(1j * _PHASES).astype(np.complex64)


def compute_polar_descriptor(image: ImageArray) -> FloatArray:
    """Return the angular harmonics of gradient magnitude and direction in each ring.

    A rotation only shifts the phase of each harmonic, so one product evaluates every angle.

    Args:
        image: Shape (height, width).

    Returns:
        A unit vector of 3 * RING_COUNT * HARMONIC_COUNT complex numbers, viewed as float32.
    """
    moments = InkMoments.from_image(image)
    stretch = np.array([compute_stretch(image, moments), 1])
    blurred = cv2.GaussianBlur(np.minimum(image, MAX_INTENSITY).astype(np.float32), (5, 5), 0.9)
    indices = np.flatnonzero(blurred > 8)
    dx, dy = (cv2.Sobel(blurred, -1, *axis).ravel()[indices] for axis in [(1, 0), (0, 1)])
    gradients = stretch[0] * dx + 1j * dy
    y, x = np.divmod(indices, image.shape[1])
    offsets = (x - moments.centre[0]) / stretch[0] + 1j * (y - moments.centre[1])
    radius = np.sqrt((moments.covariance.diagonal() / stretch**2).sum())
    rings = (np.minimum(np.abs(offsets) / radius / 2, 0.999) * _RADIAL_BINS).astype(int)
    angles = np.angle(offsets)
    sectors = (SECTOR_COUNT * (angles / (2 * np.pi) + 1)).astype(int) % SECTOR_COUNT
    bins = rings * SECTOR_COUNT + sectors
    direction = 2 * (np.angle(gradients) - angles)
    histograms = [
        np.bincount(bins, np.abs(gradients) * factor, _RADIAL_BINS * SECTOR_COUNT)
        for factor in (1, np.cos(direction), np.sin(direction))
    ]
    spectra = np.fft.rfft(_RING_WEIGHTS @ np.reshape(histograms, (3, _RADIAL_BINS, SECTOR_COUNT)))
    harmonics = spectra[..., 1 : HARMONIC_COUNT + 1].ravel()
    return (harmonics / (np.linalg.norm(harmonics) or 1)).astype(np.complex64).view(np.float32)


def propose_rotations(
    references: FloatArray, questioned: FloatArray, min_gain: float, min_correlation: float
) -> IndexArray:
    """Propose up to two rotations of the questioned image for every pair.

    Most pages are scanned straight and a signature's slope is characteristic of its writer, so a
    rotation must clearly improve the correlation.

    Args:
        references: Polar descriptors, of shape (references, size).
        questioned: Polar descriptors, of shape (questioned, size).
        min_gain: The required increase in correlation over 0 and 180 degrees.
        min_correlation: The required correlation at angles that are not a multiple of 90 degrees.

    Returns:
        Degrees, of shape (references, questioned, 2): one angle per half circle, or 0 for none.
    """
    first, second = (
        np.ascontiguousarray(batch, np.float32)
        .view(np.complex64)
        .reshape(len(batch), -1, HARMONIC_COUNT)
        for batch in (references, questioned)
    )
    spectra = first.conj().transpose(2, 0, 1) @ second.transpose(2, 1, 0)
    correlations = (spectra.transpose(1, 2, 0) @ _FOURIER_BASIS).real
    correlations[(correlations < min_correlation) & (ANGLES % 90 > 0)] = -1
    correlations[..., ANGLES % 180 == 0] += min_gain
    upright = (ANGLES + 90) % 360 < 180
    halves = [np.where(mask, correlations, -np.inf) for mask in (upright, ~upright)]
    # A long signature is nearly symmetric under 180 degrees, so a close second half is kept too.
    threshold = correlations.max(axis=-1) - min_gain / 3
    proposals = [
        np.where(half.max(axis=-1) >= threshold, ANGLES[half.argmax(axis=-1)], 0) for half in halves
    ]
    return np.stack(proposals, axis=-1)
