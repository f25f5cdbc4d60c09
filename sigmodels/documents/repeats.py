"""Telling a row or column of specimens from a name of several words: specimens are alike."""

from itertools import pairwise

import cv2
import numpy as np

from sigmodels.types import BoolArray, FloatArray, ImageArray, IndexArray

WIDTH_PX, MOST_IN_A_ROW = 480, 6
LEAST_ASPECT, LEAST_GAP = 2, 0.08
"""Of a row, and as a share of a specimen's size."""
MOST_WIDTH_RATIO, MOST_HEIGHT_RATIO = 1.5, 2
"""Of the largest specimen to the smallest."""
LEVEL_FROM = 1.3
"""The least width of a specimen in a column, over its height."""
TWO_ALIKE_FROM, MORE_ALIKE_FROM = 0.6, 0.45
"""Many a name has two words of one length, and few have more."""


def split_repeated_signatures(crop: ImageArray) -> tuple[list[ImageArray], FloatArray]:
    """The print-free `crop` cut up, and each part's ink in fractions of it. One is not cut up."""
    step = max(1, max(crop.shape) // WIDTH_PX)
    small = cv2.erode(crop, np.ones((step, step), np.uint8))[::step, ::step]
    paper = float(np.median(small[::4, ::4]))
    ink = small < paper - 0.3 * (paper - float(small.min()))
    if crop.shape[1] > LEAST_ASPECT * len(crop) and len(boxes := _in_a_row(ink)):
        return np.hsplit(crop, _between(boxes, crop.shape[1])), boxes
    if len(boxes := _in_a_row(ink.T, transposed=True)):
        return np.vsplit(crop, _between(boxes, len(crop))), boxes[:, [1, 0, 3, 2]]
    return [], boxes


def _between(boxes: FloatArray, length: int) -> IndexArray:
    return ((boxes[1:, 0] + boxes[:-1, 2]) / 2 * length).astype(int)


def _in_a_row(ink: BoolArray, transposed: bool = False) -> FloatArray:
    columns = np.flatnonzero(ink.any(axis=0))
    gaps = np.diff(columns)
    for count in range(min(MOST_IN_A_ROW, len(gaps)), 1, -1):
        cuts = np.sort(np.argsort(-gaps, kind="stable")[: count - 1])
        lefts, rights = columns[[0, *(cuts + 1)]], columns[[*cuts, -1]] + 1
        widths = rights - lefts
        if (
            widths.max() > (MOST_HEIGHT_RATIO if transposed else MOST_WIDTH_RATIO) * widths.min()
            or gaps[cuts].min() < LEAST_GAP * widths.mean()
        ):
            continue
        pieces = [ink[:, left:right] for left, right in zip(lefts, rights, strict=True)]
        rows = np.array([np.flatnonzero(each.any(axis=1))[[0, -1]] for each in pieces])
        if transposed and np.ptp(rows, axis=1).mean() < LEVEL_FROM * widths.mean():
            continue  # These are the words of a name that lies on its side.
        sketches = (_sketch(each.T if transposed else each) for each in pieces)
        likeness = np.mean([a @ b for a, b in pairwise(sketches)])
        if likeness > (TWO_ALIKE_FROM if count == 2 and not transposed else MORE_ALIKE_FROM):
            boxes = np.column_stack([lefts, rows[:, 0], rights, rows[:, 1] + 1])
            return boxes / np.tile(ink.shape[::-1], 2)
    return np.empty((0, 4))


def _sketch(ink: BoolArray) -> FloatArray:
    """A unit vector of where the ink lies, beyond the blob that any writing makes."""
    y, x = np.nonzero(ink)
    down, across = ((each - each.mean()) / (each.std() + 1) for each in (y, x))
    grid = np.histogram2d(down, across, (16, 32), [(-2.5, 2.5), (-2.2, 2.2)])[0].astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grid, (0, 0), sigma) for sigma in (1, 2))
    return (detail := (fine - coarse).ravel()) / (np.linalg.norm(detail) + 1e-9)
