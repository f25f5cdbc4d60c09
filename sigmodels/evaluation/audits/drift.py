"""Detects distribution shift between a model's training scans and those added since."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from scipy.stats import ks_2samp

from sigmodels.data.manifest import Samples
from sigmodels.parallel import map_threaded
from sigmodels.seeds import derive_seed
from sigmodels.types import FrozenModel, ImageArray

MAX_IMAGES = 500
MIN_KS_STATISTIC = 0.3
MAX_P_VALUE = 0.001
"""Both limits are strict, since a writer's scans are correlated and new writers always differ."""


class Shift(FrozenModel):
    """The medians of one image statistic, and the Kolmogorov-Smirnov `distance` between sets."""

    trait: str
    before: float
    after: float
    distance: float
    drifted: bool


class Drift(FrozenModel):
    added: int
    removed: int
    shifts: tuple[Shift, ...]

    def format_summary(self) -> str:
        """Describe the image counts and the statistics that drifted."""
        counts = f"Since the champion's data, {self.added:,} images came and {self.removed:,} went."
        drifted = [
            f"{shift.trait} ({shift.before:.3g} to {shift.after:.3g})"
            for shift in self.shifts
            if shift.drifted
        ]
        if drifted:
            return f"{counts} The new ones have drifted in {', '.join(drifted)}."
        return f"{counts} No drift was found."


def detect_drift(before: Samples, after: Samples, read: Callable[[str], ImageArray]) -> Drift:
    """Compare only the added images with the old ones, so that a new scanner is not diluted.

    Args:
        before: The samples that the model was trained on.
        after: The current samples.
        read: Returns the grayscale scan for an image hash.
    """
    old = set(before.list_image_hashes())
    current = set(after.list_image_hashes())

    def measure_images(hashes: set[str]) -> dict[str, list[float]]:
        subset = sorted(hashes, key=derive_seed)[:MAX_IMAGES]
        rows = list(map_threaded(lambda key: _compute_statistics(read(key)), subset, len(subset)))
        return {name: [row[name] for row in rows] for name in rows[0]}

    shifts = []
    if old and current - old:
        baseline = measure_images(old)
        added = measure_images(current - old)
        shifts = [_measure_shift(name, baseline[name], added[name]) for name in added]
    return Drift(added=len(current - old), removed=len(old - current), shifts=tuple(shifts))


def _measure_shift(name: str, before: Sequence[float], after: Sequence[float]) -> Shift:
    test = ks_2samp(before, after, method="asymp")
    return Shift(
        trait=name,
        before=np.median(before),
        after=np.median(after),
        distance=test.statistic,
        drifted=test.statistic > MIN_KS_STATISTIC and test.pvalue < MAX_P_VALUE,
    )


def _compute_statistics(scan: ImageArray) -> dict[str, float]:
    ink = scan <= cv2.threshold(scan, 0, 255, cv2.THRESH_OTSU)[0]
    _, _, width, height = cv2.boundingRect(ink.astype(np.uint8))
    return {
        "paper level": float(np.median(scan[~ink])),
        "ink level": float(np.median(scan[ink])),
        "width in pixels": width,
        "aspect ratio": width / height,
        "ink cover": float(ink.sum()) / (width * height),
    }
