"""Keeping the strokes that the separator may have mistaken for print."""

import cv2
import numpy as np

from sigmodels.documents.detection import compute_diagonal
from sigmodels.imaging.components import Components, dilate_mask
from sigmodels.types import BoolArray, FloatArray, IndexArray

PEN_ABOVE, SURE_PRINT_BELOW = 0.8, 0.08
"""Of the pen's share of a pixel."""
SURE_SHARE = 0.15
BRIDGE = 0.04
"""Pieces of a printed line that are up to twice this many diagonals apart are judged together."""


def restore_uncertain_ink(share: FloatArray, ink: BoolArray, box: FloatArray) -> FloatArray:
    """A pen's straightest stroke looks like print, so ink is taken out only for good reason.

    A part of it must surely be print, and it must not be a lone line like an underline.
    """
    reach, doubtful = compute_diagonal(box), ink & (share < PEN_ABOVE)
    bridge = np.ones((2 * round(0.004 * reach) + 1, 2 * round(BRIDGE * reach) + 1), np.uint8)
    marks = Components.from_mask(cv2.dilate(doubtful.view(np.uint8), bridge).view(bool))
    on_ink, sure = (
        e.ravel()[marks.flat_indices] for e in (doubtful, doubtful & (share < SURE_PRINT_BELOW))
    )
    totals, sures = (np.bincount(marks.labels, e, marks.count) for e in (on_ink, sure))
    restored, widths = sures < SURE_SHARE * totals, marks.compute_stats()[:, 2]
    for label in np.flatnonzero(~restored & (widths > 0.15 * reach) & (totals > 9)):
        y, x = np.divmod(marks.flat_indices[on_ink & (marks.labels == label)], ink.shape[1])
        restored[label] = _is_underline(x, y, box, ink.shape[1])
    return np.where(marks.to_mask(restored) & dilate_mask(doubtful, 2), np.float32(1), share)


def _is_underline(x: IndexArray, y: IndexArray, box: FloatArray, width: int) -> bool:
    """One thin, unbroken line that is shorter than the signature, or bows as no rule does."""
    length, reach = int(np.ptp(x)) + 1, compute_diagonal(box)
    along = (x - x.mean()) / length
    bow, *_ = curve = np.polyfit(along, y, 2)
    if (y - np.polyval(curve, along)).std() > 0.006 * reach or len(np.unique(x)) < 0.8 * length:
        return False
    within = max(box[0] - 0.05 * reach, 1) < x.min() and x.max() < min(
        box[2] + 0.05 * reach, width - 2
    )
    return bool((within and length < 0.85 * (box[2] - box[0])) or abs(bow) / 4 > 1 + length / 200)
