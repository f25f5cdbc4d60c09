"""Simulating another scanner, paper or pen for the same signature."""

import cv2
import numpy as np

from sigmodels.imaging import ink
from sigmodels.imaging.components import dilate_mask
from sigmodels.types import BoolArray, ImageArray

CHEQUE_SCALE = 200 / 300


def simulate_bitonal_scan(scan: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Convert a 300-dpi scan to 200-dpi bitonal, with a random threshold near Otsu's."""
    scan = ink.normalize_polarity(scan)
    small = cv2.resize(scan, None, None, CHEQUE_SCALE, CHEQUE_SCALE, cv2.INTER_AREA)
    otsu, _ = cv2.threshold(small, 0, 255, cv2.THRESH_OTSU)
    threshold = otsu + rng.uniform(-0.15, 0.3) * (np.median(small) - otsu)
    return np.where(small > threshold, 255, 0).astype(np.uint8)


def transfer_paper_and_ink(
    scan: ImageArray, donor: ImageArray, rng: np.random.Generator
) -> ImageArray:
    """Match the histograms of `scan` to those of `donor`, for paper and for ink separately."""
    scan_mask = _find_dilated_ink(scan)
    donor_mask = _find_dilated_ink(donor)
    result = rng.choice(donor[~donor_mask], scan.shape)
    ranks = np.argsort(np.argsort(scan[scan_mask] + rng.random(scan_mask.sum()))) / scan_mask.sum()
    result[scan_mask] = np.sort(donor[donor_mask])[(ranks * donor_mask.sum()).astype(int)]
    return result


def _find_dilated_ink(grey: ImageArray) -> BoolArray:
    darkness = ink.blur_image(ink.compute_darkness(grey))
    return dilate_mask(ink.binarize_ink(darkness, ink.estimate_noise_floor(darkness)), 1)
