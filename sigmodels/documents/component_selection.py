"""Selecting the connected components of handwriting that belong to one detected signature."""

from collections.abc import Sequence

import numpy as np

from sigmodels.documents.detection import compute_diagonal
from sigmodels.imaging.components import Components, dilate_mask
from sigmodels.types import BoolArray, FloatArray

MIN_INSIDE_FRACTION = 0.35
MIN_PEN_FRACTION = 0.75
"""A component with a lower mean pen fraction is a remnant of print."""
MAX_WORD_GAP = 0.2
"""The largest gap to a further word on the baseline, as a fraction of the signature's length."""


def select_signature_components(
    ink: BoolArray, pen_fraction: FloatArray, box: FloatArray, other_boxes: Sequence[FloatArray]
) -> BoolArray:
    """Select the components inside `box`, then grow the selection along its baseline.

    Args:
        ink: Shape (H, W), the mask of all handwriting.
        pen_fraction: Shape (H, W), the separator's output.
        box: The signature's detection, in pixels.
        other_boxes: The other detections, whose components are not added.

    Returns:
        Shape (H, W), the mask of the signature.
    """
    diagonal = compute_diagonal(box)
    components = Components.from_mask(dilate_mask(ink, 0.005 * diagonal))
    y, x = np.divmod(components.flat_indices, ink.shape[1])
    _, _, widths, heights, areas = components.compute_stats().T

    def compute_means(values: np.ndarray) -> FloatArray:
        return np.bincount(components.labels, values, components.count) / np.maximum(areas, 1)

    def compute_coverage(bounds: FloatArray) -> FloatArray:
        left, top, right, bottom = bounds
        return compute_means((x >= left) & (y >= top) & (x < right) & (y < bottom))

    inside = compute_coverage(box)
    in_others = np.max([np.zeros(components.count), *map(compute_coverage, other_boxes)], axis=0)
    extents = np.maximum(widths, heights)
    is_large = inside * areas > 0.2 * (inside * areas).sum()
    is_ink = ink.ravel()[components.flat_indices]
    pen_means = compute_means(is_ink * pen_fraction.ravel()[components.flat_indices])
    is_pen = pen_means > MIN_PEN_FRACTION * compute_means(is_ink)
    selected = is_large | (is_pen & (inside > MIN_INSIDE_FRACTION) & (inside >= in_others))
    selected &= extents > 0.015 * diagonal
    is_candidate = is_pen & (in_others < MIN_INSIDE_FRACTION) & (extents > 0.05 * diagonal)
    is_flat = (widths > 0.2 * diagonal) & (areas < 0.035 * diagonal * widths)
    points = x + 1j * y
    margin = 0.03 * diagonal
    while selected.any():
        members = selected[components.labels]
        centred = points - points[members].mean()
        # The principal axis with its angle doubled, biased towards the horizontal.
        axis = (centred[members] ** 2).sum() + 0.3 * (np.abs(centred[members]) ** 2).sum()
        rotated = centred * np.exp(-0.5j * np.angle(axis))
        u, v = rotated.real, rotated.imag
        start, end = u[members].min(), u[members].max()
        top, bottom = np.percentile(v[members], [2, 98])
        gap = MAX_WORD_GAP * (end - start)
        is_word = compute_means((v > top - margin) & (v < bottom + margin)) > 0.55
        is_word &= compute_means((u > start - gap) & (u < end + gap)) > 0
        below = (u > start - margin) & (u < end + margin) & (v < bottom + 5 * margin) & (v > top)
        is_underline = is_flat & (compute_means(below) > 0.8)
        added = is_candidate & ~selected & (is_word | is_underline)
        if not added.any():
            break
        selected |= added
    return ink & components.to_mask(selected)
