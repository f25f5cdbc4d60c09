"""What the places of handwriting and print say about a scan."""

import cv2
import numpy as np

from sigmodels.documents.detection import Detection, merge_adjacent, merge_detections
from sigmodels.documents.repeats import LEVEL_FROM
from sigmodels.segmenter.runtime import DetectorOutput
from sigmodels.types import FloatArray, ImageArray, IndexArray

SURE = 0.8
ALONE = 0.8
"""The confidence in writing that is a signature only for want of anything else."""
WORD_GAP_CELLS, WORD_GAP_SHARE = 4, 0.14
"""The widest gap within a name: in a thumbnail's cells, or as a share of a long strip."""
LARGE_FROM, SMALL_UP_TO = 0.4, 0.7
"""A signature's diagonal over the root of the image's area, in a thumbnail and on a page."""
WRITTEN_FROM, PRINTED_FROM = 0.5, 0.3
MOST_PRINTED_CELLS, MOST_SPECKS = 9, 1
MOST_STRAY_SHARE = 0.12


def _written(cells: DetectorOutput) -> IndexArray:
    """The row and column of each cell of handwriting."""
    return np.argwhere(cells.handwriting > WRITTEN_FROM)


def _printed_count(cells: DetectorOutput) -> int:
    return int(np.count_nonzero(cells.print > PRINTED_FROM))


def _plain_print(cells: DetectorOutput) -> FloatArray:
    """The x and y of each cell that holds print, and no handwriting."""
    return cells.centres[(cells.print > 0.5) & (cells.handwriting < WRITTEN_FROM)]


def is_unprinted(cells: DetectorOutput) -> bool:
    """A few cells of a signature may look printed. A short caption is as few, but stands apart."""
    return _printed_count(cells) <= MOST_PRINTED_CELLS and len(_plain_print(cells)) <= MOST_SPECKS


def has_print_outside(box: FloatArray, cells: DetectorOutput) -> bool:
    places = _plain_print(cells)
    return bool(((places < box[:2]) | (places > box[2:])).any(axis=1).sum() > MOST_SPECKS)


def enclose_handwriting(cells: DetectorOutput, size: FloatArray) -> Detection:
    """A name that is plainly written is a signature too, if it is all that a place holds."""
    written = _written(cells)[:, ::-1]
    box = np.concatenate([written.min(axis=0), written.max(axis=0) + 1])
    return Detection(box * size / np.tile(cells.print.shape[::-1], 2), ALONE)


def is_isolated_handwriting(cells: DetectorOutput) -> bool:
    """Whether there is a little writing, and no print."""
    return bool(
        _printed_count(cells) < min(len(written := _written(cells)), 2 * MOST_PRINTED_CELLS)
        and np.ptp(written, axis=0).min() < LARGE_FROM * cells.print.size**0.5
    )


def is_vertical_crop(found: list[Detection], cells: DetectorOutput) -> bool:
    """Whether this may be a crop that lies on its side, which the networks read poorly."""
    written, (rows, columns) = _written(cells), cells.print.shape
    level = any(np.divide(*(each.box[2:] - each.box[:2])) > LEVEL_FROM for each in found)
    return bool(
        rows > columns
        and not level
        and len(written) > _printed_count(cells)
        and np.ptp(written[:, 0]) > rows / 2
    )


def is_single_large_component(cells: DetectorOutput) -> bool:
    """On blank paper, even a cross is meant as a signature."""
    written = _written(cells)
    large = len(written) and np.hypot(*np.ptp(written, axis=0)) > LARGE_FROM * cells.print.size**0.5
    return bool(large) and is_single_signature([], cells)


def is_single_signature(found: list[Detection], cells: DetectorOutput) -> bool:
    """Whether about all the handwriting hangs together."""
    written = cells.handwriting > WRITTEN_FROM
    if (
        len(merge_name_parts([each for each in found if each.confidence > SURE])) > 1
        or not written.any()
    ):
        return False
    rows = int(np.ptp(np.flatnonzero(written.any(axis=1)))) + 1
    gap = max(WORD_GAP_CELLS, round(WORD_GAP_SHARE * written.shape[1]))
    reach = np.ones((3, min(2 * rows, gap) + 1), np.uint8)
    _, pieces = cv2.connectedComponents(cv2.dilate(written.view(np.uint8), reach))
    return bool(np.bincount(pieces[written]).max() >= (1 - MOST_STRAY_SHARE) * written.sum())


def merge_name_parts(found: list[Detection]) -> list[Detection]:
    """Two boxes on one line are the words of a name, if one is taller. Specimens are alike."""
    if len(found := merge_adjacent(found)) != 2:
        return found
    tops, bottoms = np.array([each.box for each in found]).T[1::2]
    low, high = sorted(bottoms - tops)
    return (
        [merge_detections(*found)]
        if bottoms.min() - tops.max() > low / 2 and low < 0.8 * high
        else found
    )


def is_payee_field(box: FloatArray, page: ImageArray) -> bool:
    """A name that is written out can look signed, but nobody signs at the top of a cheque."""
    left, top, right, bottom = box.tolist()
    return (
        1.9 < page.shape[1] / len(page) < 2.8
        and top + bottom < 0.85
        and bottom - top < 0.27
        and left + right < 1.4
        and right - left < 0.6
    )
