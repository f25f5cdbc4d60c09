"""Locating the ink on a scan of one signature, removing dust and normalising the scale."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from sigmodels.errors import TooFewPixelsError, UnusableImageError
from sigmodels.imaging.components import Components, dilate_mask, find_nonzero
from sigmodels.imaging.ink import (
    Ink,
    binarize_ink,
    blur_image,
    compute_darkness,
    estimate_noise_floor,
    normalize_polarity,
    resize_image,
)
from sigmodels.imaging.strokes import Strokes, trace_strokes
from sigmodels.types import BoolArray, FloatArray, ImageArray, IndexArray

MIN_CROP_COVERAGE = 0.4
"""A scan of which the signature covers this fraction is already a crop, and is not changed."""
MAX_WORKING_SIDE_PX = 2400
STANDARD_RADIUS_PX = 150
"""Every signature is scaled to this root-mean-square radius, whatever the scan's resolution."""
MIN_RADIUS_PX = 20
MIN_COMPONENT_PX = 13
"""At the standard size, an isolated component that is shorter than this is dust."""
_BLANK_MESSAGE = "is blank: nothing on it stands out from the paper"


@dataclass(frozen=True)
class LocatedInk:
    ink: Ink
    """The signature alone, at the standard size."""
    box: FloatArray
    """The ink's left, top, right and bottom, in fractions of the scan."""
    window: FloatArray
    """`box` with a margin."""
    edge_crossings: tuple[int, ...]
    """The number of strokes that touch each border of the scan, in the order of `box`."""


class TracedCrop(NamedTuple):
    crop: ImageArray
    strokes: Strokes
    located: LocatedInk
    """Relative to the uncropped scan."""


def crop_and_trace(scan: ImageArray) -> TracedCrop:
    """Crop the (H, W) `scan` and trace the crop, so that a stored crop gives the same strokes."""
    located = locate_ink(scan)
    left, top, right, bottom = located.window.tolist()
    if (right - left) * (bottom - top) >= MIN_CROP_COVERAGE:
        return TracedCrop(scan, trace_strokes(located.ink), located)
    rows = slice(math.floor(top * len(scan)), math.ceil(bottom * len(scan)))
    columns = slice(math.floor(left * scan.shape[1]), math.ceil(right * scan.shape[1]))
    crop = np.ascontiguousarray(scan[rows, columns])
    return TracedCrop(crop, trace_strokes(find_ink(crop)), located)


def find_ink(grey: ImageArray) -> Ink:
    return locate_ink(grey).ink


def locate_ink(grey: ImageArray) -> LocatedInk:
    """Locate the signature on an (H, W) scan that has no print.

    Raises:
        UnusableImageError: The scan is blank or too small, or its ink is a dot or a line.
    """
    if min(grey.shape) < MIN_RADIUS_PX:
        dimensions = f"{grey.shape[1]}×{grey.shape[0]}"
        raise UnusableImageError(f"has too few pixels to hold a signature: it is {dimensions}")
    if is_uniform(grey):
        raise UnusableImageError(_BLANK_MESSAGE)
    if (scale := MAX_WORKING_SIDE_PX / max(grey.shape)) < 1:
        grey = resize_image(grey, *(round(length * scale) for length in grey.shape))
    darkness = compute_darkness(normalize_polarity(grey))
    smoothed = blur_image(darkness)
    noise_floor = estimate_noise_floor(smoothed)
    if smoothed.max() < noise_floor:
        raise UnusableImageError(_BLANK_MESSAGE)
    mask = remove_dust(binarize_ink(smoothed, noise_floor))
    radius = _measure_radius(find_nonzero(mask))

    margin = round(0.15 * radius)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    size = np.tile(grey.shape[::-1], 2)
    box = np.array([x, y, x + width, y + height])
    left, top, right, bottom = window = (box + margin * np.array([-1, -1, 1, 1])).clip(0, size)
    scale = STANDARD_RADIUS_PX / radius
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    crop = cv2.resize(darkness[top:bottom, left:right], None, None, scale, scale, interpolation)
    smoothed = blur_image(crop)
    crossings = tuple(
        int(np.sum(np.diff(np.flatnonzero(border), prepend=-99) > 3))
        for border in (mask[:, 0], mask[0], mask[:, -1], mask[-1])
    )
    ink = Ink(smoothed, _remove_specks(binarize_ink(smoothed, noise_floor / 2)))
    return LocatedInk(ink, box / size, window / size, crossings)


def is_uniform(grey: ImageArray) -> bool:
    """Return whether all pixels are equal. The first row settles it for most scans."""
    return not np.ptp(grey[0]) and not np.ptp(grey)


def _measure_radius(points: IndexArray) -> float:
    """Return the RMS radius of the (N, 2) `points`, or raise if they cannot be a signature."""
    minor, major = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(points.T)), 0))
    radius = float(np.hypot(minor, major))
    if len(points) > 0.7 * 4 * np.pi * minor * major and major < 4 * minor:
        raise UnusableImageError(
            f"has no signature on it: the ink is a dot of {len(points)} pixels"
        )
    if minor < 0.03 * major:
        raise UnusableImageError("has no signature on it: the ink is one thin line")
    if radius < MIN_RADIUS_PX:
        raise TooFewPixelsError(
            f"has too few pixels: the writing is {np.ptp(points, axis=0).max() + 1} across. "
            "Scan it at 150 dpi or more"
        )
    return radius


def remove_dust(mask: BoolArray) -> BoolArray:
    """Remove the components that are tiny, or far from the others."""
    components = Components.from_mask(mask)
    stats = components.compute_stats()
    sizes = stats[1:, 2:4].max(axis=1)
    labels = 1 + np.flatnonzero(sizes >= max(6, sizes.max(initial=0) / 40))
    if not len(labels):
        raise UnusableImageError("is blank: it holds only specks")
    selected = np.zeros(components.count, dtype=bool)
    selected[labels[_select_main_cluster(stats[labels])]] = True
    return components.to_mask(selected)


def _select_main_cluster(stats: IndexArray) -> BoolArray:
    """Grow a cluster from the largest component. The gap limit increases with its extent."""
    starts = stats[:, :2]
    sizes = stats[:, 2:4]
    cluster = np.arange(len(stats)) == stats[:, cv2.CC_STAT_AREA].argmax()
    while True:
        low = starts[cluster].min(axis=0)
        high = (starts + sizes)[cluster].max(axis=0)
        gaps = np.maximum(low - starts - sizes, starts - high).max(axis=1)
        # A small component must be closer than a whole word.
        expanded = gaps <= np.minimum(2 * (high - low).max(), 5 * sizes.max(axis=1))
        if expanded.sum() == cluster.sum():
            return cluster
        cluster = expanded


def _remove_specks(mask: BoolArray) -> BoolArray:
    components = Components.from_mask(dilate_mask(mask, 1))
    sizes = components.compute_stats()[:, 2:4].max(axis=1)
    return mask & components.to_mask(sizes >= MIN_COMPONENT_PX + 2)
