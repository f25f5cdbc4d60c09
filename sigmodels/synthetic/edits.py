"""Image edits with which a forger disguises a pasted signature."""

from collections.abc import Callable

import cv2
import numpy as np

from sigmodels.imaging.ink import binarize_ink, blur_image, compute_darkness, estimate_noise_floor
from sigmodels.types import FloatArray, ImageArray

Rng = np.random.Generator
Edit = Callable[[FloatArray, FloatArray, Rng], FloatArray]
"""Maps the darkness of two signatures by one writer to that of an edited copy of the first."""
MARGIN_FRACTION = 0.25


def _trim_edge(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    axis = int(rng.random() < 0.75)
    fraction = rng.uniform(0.05, 0.22)
    cumulative_ink = np.cumsum(ink.sum(axis=1 - axis)) / ink.sum()
    mask = cumulative_ink > fraction if rng.random() < 0.5 else cumulative_ink < 1 - fraction
    return ink * np.expand_dims(mask, 1 - axis)


def _add_marks(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    marked = ink.copy()
    size = np.array(ink.shape[::-1])
    for _mark in range(rng.integers(1, 3)):
        corners = rng.uniform(0.15, 0.85, 2) + rng.normal(0, 0.1, (rng.integers(2, 5), 2))
        line = [(corners * size).astype(np.int32)]
        cv2.polylines(marked, line, False, (0.8 * float(ink.max()),), max(2, size.max() // 300))
    return marked


def _apply_stretch(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    factor = rng.uniform(1.08, 1.55) ** rng.choice([-0.5, 0.5])
    return np.asarray(cv2.resize(ink, None, None, factor, 1 / factor), np.float32)


def _apply_shear(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    shear = rng.uniform(0.1, 0.35) * rng.choice([-1, 1])
    size = ink.shape[::-1]
    matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.normal(0, 5), 1)
    matrix[0] += shear * np.array([0, 1, -size[1] / 2])
    return np.asarray(cv2.warpAffine(ink, matrix, size), np.float32)


def _apply_perspective(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    size = ink.shape[::-1]
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32) * size
    target_corners = corners + rng.uniform(-0.12, 0.12, (4, 2)) * size
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), target_corners.astype(np.float32)
    )
    return np.asarray(cv2.warpPerspective(ink, homography, size), np.float32)


def _apply_warp(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    grid = np.indices(ink.shape, np.float32)[::-1].copy()
    longest_edge = max(ink.shape)
    for axis in 0, 1:
        wavelength = longest_edge * rng.uniform(0.25, 0.7)
        angle = rng.normal(np.pi / 2 * (1 - axis), 0.4)
        phase = 2 * np.pi * (np.cos(angle) * grid[0] + np.sin(angle) * grid[1]) / wavelength
        grid[axis] += wavelength * rng.uniform(0.01, 0.035) * np.sin(phase + rng.uniform(0, 7))
    return np.asarray(cv2.remap(ink, grid[0], grid[1], cv2.INTER_LINEAR), np.float32)


def _change_pen_width(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    if rng.random() < 0.3:
        return ink * (ink / ink.max()) ** 0.7  # Thinner.
    kernel_size = int(rng.integers(2, max(4, max(ink.shape) // 200 + 1)))
    return np.asarray(cv2.dilate(ink, np.ones((kernel_size, kernel_size), np.uint8)), np.float32)


def _simulate_print_scan(ink: FloatArray, _: FloatArray, rng: Rng) -> FloatArray:
    scale = min(1, rng.uniform(550, 800) / max(ink.shape))
    blurred = blur_image(
        cv2.resize(ink, None, None, scale, scale, cv2.INTER_AREA), rng.uniform(0.5, 1)
    )
    blurred = blurred / blurred.max() + rng.normal(0, 0.02, blurred.shape).astype(np.float32)
    if rng.random() < 0.5:
        return (blurred > rng.uniform(0.18, 0.3)).astype(np.float32)
    return 0.8 * blurred


def _join_halves(ink: FloatArray, other: FloatArray, rng: Rng) -> FloatArray:
    other = np.asarray(cv2.resize(other, ink.shape[::-1]), np.float32)
    fraction = rng.uniform(0.4, 0.6)
    left, right = (
        np.searchsorted(np.cumsum(image.sum(axis=0)), fraction * image.sum())
        for image in (ink, other)
    )
    return np.hstack([ink[:, :left], other[:, right:]])


EDITS: dict[str, Edit] = {
    "trimmed": _trim_edge,
    "marks added": _add_marks,
    "stretched": _apply_stretch,
    "sheared": _apply_shear,
    "in perspective": _apply_perspective,
    "warped": _apply_warp,
    "another pen": _change_pen_width,
    "printed and scanned": _simulate_print_scan,
    "halves joined": _join_halves,
}


def apply_edit(kind: str, scan: ImageArray, other: ImageArray, rng: Rng) -> ImageArray:
    """Extract the ink of `scan`, edit it, and paste it on blank paper at another scale.

    Args:
        kind: A key of `EDITS`.
        scan: (H, W) grey signature to copy.
        other: Another signature of the same writer, used only by "halves joined".
        rng: The source of the edit's parameters.

    Returns:
        The grey copy, whose size differs from that of `scan`.
    """
    copy = EDITS[kind](_extract_ink(scan), _extract_ink(other), rng)
    scale = rng.uniform(0.85, 1.15)
    pasted = cv2.resize(copy, None, None, scale, scale, cv2.INTER_CUBIC).clip(0, 1)
    return (250 * (1 - pasted)).astype(np.uint8)


def _extract_ink(scan: ImageArray) -> FloatArray:
    blurred = blur_image(darkness := compute_darkness(scan))
    mask = cv2.dilate(
        binarize_ink(blurred, estimate_noise_floor(blurred)).view(np.uint8),
        np.ones((5, 5), np.uint8),
    )
    left, top, width, height = cv2.boundingRect(mask)
    ink = (darkness.clip(0) * mask)[top : top + height, left : left + width]
    return np.pad(
        ink,
        [(round(MARGIN_FRACTION * height) + 8,) * 2, (round(MARGIN_FRACTION * width / 2) + 8,) * 2],
    )
