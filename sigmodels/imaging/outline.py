"""Rendering the ink's outline, dilated or eroded to a standard pen width."""

from typing import NamedTuple

import cv2
import numpy as np

from sigmodels.imaging.ink import blur_image
from sigmodels.imaging.strokes import Deformation, Strokes
from sigmodels.types import BoolArray, FloatArray, ImageArray, IndexArray

FIELD_STRIDE = 4
"""The grid spacing of the displacement field that carries a deformation from skeleton to ink."""
FIELD_SIGMA = 1.2


class Outline(NamedTuple):
    pixels: ImageArray
    origin: IndexArray
    """The (x, y) of the first pixel, in the coordinates of `Strokes.points`."""


def render_outline(
    strokes: Strokes, pen_px: float, lightest: float, deformation: Deformation | None = None
) -> Outline:
    """Render the ink light on black, in the scan's orientation, shaded by darkness rank.

    Every edge moves by the same distance, so a line retains its width variation and tapering.

    Args:
        strokes: The traced signature.
        pen_px: The typical line width of the result.
        lightest: The shade, from 0 to 1, of the lightest ink and of pixels added to a thin line.
        deformation: An augmentation to apply.
    """
    left, top, width, height = cv2.boundingRect(strokes.ink)
    margin = round(pen_px / 2) + 2 + (width // 8 if deformation else 0)
    ink = np.pad(strokes.ink[top : top + height, left : left + width], margin)
    coverage = _compute_coverage(ink > 0, pen_px)
    indices = np.flatnonzero(ink > 0)
    levels = ink.ravel()[indices]
    counts = np.bincount(levels, coverage.ravel()[indices])  # Eroded pixels do not count.
    shades = lightest + (1 - lightest) * (np.cumsum(counts) - counts / 2) / counts.sum()
    image = np.full(ink.shape, 255 * lightest, np.uint8)
    image.ravel()[indices] = (255 * shades)[levels]
    image = np.asarray(cv2.multiply(image, coverage, dtype=cv2.CV_8U), np.uint8)
    outline = Outline(image, np.array([left, top]) - margin)
    return _deform_outline(outline, strokes, deformation) if deformation else outline


def _compute_coverage(mask: BoolArray, pen_px: float) -> FloatArray:
    """Return the fraction of each pixel that a line of width `pen_px` covers."""
    indices = np.flatnonzero(mask)
    inside = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    depth = inside - cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    depth.ravel()[indices] -= 1  # The edge lies half way between two pixels.
    depth = np.asarray(cv2.GaussianBlur(depth, (3, 3), 0.6), np.float32)
    local_maxima = cv2.dilate(inside, np.ones((3, 3), np.uint8)).ravel()[indices]
    ridge = indices[inside.ravel()[indices] >= local_maxima - 0.3]
    depths = np.sort(depth.ravel()[ridge])
    half_width = depths[len(depths) // 4 : len(depths) - len(depths) // 4].mean()
    coverage = np.clip(depth + np.float32(pen_px / 2 - half_width), 0, 1)
    coverage.ravel()[ridge] = 1  # Erosion must not remove a hairline.
    return coverage


def _deform_outline(outline: Outline, strokes: Strokes, deformation: Deformation) -> Outline:
    """Warp the image by the inverse displacement of the nearest skeleton points."""
    image, origin = outline
    normalized = strokes.to_frame_coordinates(strokes.points) / strokes.extent
    moved = strokes.to_scan_coordinates(
        deformation(normalized, strokes.pressure)[0] * strokes.extent
    )
    height, width = image.shape
    sums = np.zeros((height // FIELD_STRIDE, width // FIELD_STRIDE, 3), np.float32)
    x, y = ((moved - origin) / FIELD_STRIDE).astype(int).T
    cells = y.clip(0, len(sums) - 1), x.clip(0, sums.shape[1] - 1)
    np.add.at(sums, cells, np.column_stack([strokes.points - moved, np.ones(len(moved))]))
    field = cv2.resize(blur_image(sums, FIELD_SIGMA), (width, height))
    weights = field[..., 2:]
    shifts = np.where(weights > 1e-3, field[..., :2] / weights.clip(1e-3), -width - height)
    sources = (np.dstack([*reversed(np.indices(image.shape))]) + shifts).astype(np.float32)
    return Outline(np.asarray(cv2.remap(image, sources, None, cv2.INTER_LINEAR), np.uint8), origin)
