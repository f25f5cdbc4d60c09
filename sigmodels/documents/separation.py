"""Cropping one signature from a page, and removing the print and other handwriting around it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sigmodels.documents.component_selection import select_signature_components
from sigmodels.documents.detection import compute_diagonal
from sigmodels.documents.doubtful_ink import PEN_ABOVE, restore_uncertain_ink
from sigmodels.imaging.components import dilate_mask
from sigmodels.imaging.ink import binarize_ink, blur_image, compute_darkness, estimate_noise_floor
from sigmodels.segmenter.runtime import BACKGROUND_KERNEL_PX, SEPARATION_DIAGONAL_PX, Segmenter
from sigmodels.types import FloatArray, ImageArray

WINDOW_PADDING = np.array([-0.35, -0.22, 0.35, 0.22])
"""The window's offset from each edge of the box, in box diagonals."""
MAX_WINDOWS = 3
MAX_DIAGONAL_PX = 1100
MIN_PEN_FRACTION = 0.15
"""A pixel with a lower pen fraction is treated as pure print."""
CROP_MARGIN = 0.04
NEGLIGIBLE_INK_RATIO = 0.03
TOLERATED_INK_LOSS = 0.05
"""The fraction of the signature that may be removed with the print and not count as occlusion."""
MIN_OPTICAL_DENSITY = 0.3
SAME_COLOUR_COSINE = np.cos(np.radians(14))
MAX_CHANNEL_RATIO = 0.6
"""The weakest channel of coloured print over its strongest. JPEG desaturates thin strokes, so
colour alone must not classify one as grey print."""
MIN_COLOURED_RATIO = 0.05
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Separation(NamedTuple):
    crop: ImageArray
    """The signature alone, on white."""
    box: FloatArray
    """The bounds of its ink, in page pixels."""
    window: FloatArray
    """The region of the page that was analysed. The fields below describe only this region."""
    occlusion_ratio: float
    """The larger of two fractions: of the signature's neighbourhood in which print could hide a
    stroke, and of its ink that may have been removed with the print."""
    confidence: float
    """The separator's mean pen fraction over the retained ink."""
    unprinted: bool
    """Whether the removed print was negligible."""
    alone: bool
    """Whether all the removed ink was negligible, other handwriting included."""


def separate_signature(
    segmenter: Segmenter, page: ImageArray, box: FloatArray, other_boxes: Sequence[FloatArray] = ()
) -> Separation | None:
    """Separate a signature, enlarging the window while its ink extends well beyond the box.

    Args:
        segmenter: Provides the separator.
        page: Shape (H, W) or (H, W, 3).
        box: The signature's detection, in pixels.
        other_boxes: The other detections, whose ink is excluded.

    Returns:
        The separation, or None if `box` contains no handwriting.
    """
    for _ in range(MAX_WINDOWS):
        result = _separate_in_window(segmenter, page, box, other_boxes)
        if not result or ((result.box - box) / WINDOW_PADDING < 0.5 * compute_diagonal(box)).all():
            break
        box = result.box
    return result


def _separate_in_window(
    segmenter: Segmenter, page: ImageArray, box: FloatArray, other_boxes: Sequence[FloatArray]
) -> Separation | None:
    diagonal = compute_diagonal(box)
    padded_box = (box + diagonal * WINDOW_PADDING).clip(0, np.tile(page.shape[1::-1], 2))
    left, top, right, bottom = bounds = np.rint(padded_box).astype(int)
    if min(right - left, bottom - top, diagonal) < 8:
        return None
    scale = min(1, MAX_DIAGONAL_PX / diagonal)
    origin = np.array([left, top, left, top])
    grey = window = _scale_image(page[top:bottom, left:right], scale)
    diagonal *= scale
    box, *other_boxes = (scale * (page_box - origin) for page_box in (box, *other_boxes))

    def run_separator(image: ImageArray) -> list[FloatArray]:
        maps = segmenter.run_separator(_scale_image(image, SEPARATION_DIAGONAL_PX / diagonal))
        return [np.asarray(cv2.resize(plane, image.shape[1::-1]), np.float32) for plane in maps]

    predicted, occlusion = run_separator(window)
    unmixed = _remove_coloured_print(window, predicted) if window.ndim == 3 else None
    if unmixed is not None:
        grey = unmixed
        predicted, occlusion = run_separator(unmixed)
    elif window.ndim == 3:
        grey = np.asarray(cv2.cvtColor(window, cv2.COLOR_RGB2GRAY), np.uint8)
    darkness = compute_darkness(grey).clip(0)
    smoothed = blur_image(darkness)
    all_ink = binarize_ink(smoothed, estimate_noise_floor(smoothed))
    pen_fraction = restore_uncertain_ink(predicted, all_ink, box)
    pen = darkness * ((pen_fraction - MIN_PEN_FRACTION) / (PEN_ABOVE - MIN_PEN_FRACTION)).clip(0, 1)
    smoothed = blur_image(pen)
    noise_floor = estimate_noise_floor(smoothed)
    pen_ink = binarize_ink(smoothed, noise_floor) & (pen_fraction > 0.4)
    mask = select_signature_components(pen_ink, pen_fraction, box, other_boxes)
    if not mask.any():
        return None

    dilated = dilate_mask(mask, 0.012 * diagonal + 2)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    ink_box = np.array([x, y, x + width, y + height])
    pad = round(CROP_MARGIN * compute_diagonal(ink_box))
    crop = (pen * dilated)[max(y - pad, 0) : y + height + pad, max(x - pad, 0) : x + width + pad]
    max_darkness = np.percentile(pen[mask], 97)  # Darker pixels still contain print.
    # Blots are too wide to be detected as strokes.
    blots = (grey < np.median(grey[::4, ::4]) / 2) & (darkness < noise_floor)
    occluded_ratio = float(((occlusion > 0.5) | blots)[dilate_mask(mask, 0.04 * diagonal)].mean())
    in_box = np.s_[max(int(box[1]), 0) : int(box[3]), max(int(box[0]), 0) : int(box[2])]
    removed = all_ink & ~dilated
    uncertain = (removed & (predicted < PEN_ABOVE))[in_box]
    lost_ratio = float(predicted[in_box][uncertain].sum() / mask.sum())
    negligible_count = NEGLIGIBLE_INK_RATIO * int(mask.sum())
    print_count = int(np.count_nonzero(all_ink & (pen_fraction < 0.5)))
    unprinted = unmixed is None and print_count < negligible_count
    return Separation(
        crop=np.asarray(cv2.convertScaleAbs(1 - crop.clip(0, max_darkness), alpha=255), np.uint8),
        box=ink_box / scale + origin,
        window=bounds,
        occlusion_ratio=max(occluded_ratio, lost_ratio - TOLERATED_INK_LOSS),
        confidence=float(predicted[mask].mean()),
        unprinted=unprinted,
        alone=unprinted and int(np.count_nonzero(removed)) < negligible_count,
    )


def _remove_coloured_print(image: ImageArray, pen_fraction: FloatArray) -> ImageArray | None:
    """Remove print of another colour than the pen's, such as a red stamp over black ink.

    Overlapping inks add their optical densities, so least squares unmixes them.

    Returns:
        The (H, W) grey image without that print, or None if `image` has none.
    """
    kernel = np.ones((2 * BACKGROUND_KERNEL_PX + 1,) * 2, np.uint8)
    paper = cv2.morphologyEx(cv2.blur(image, (3, 3)), cv2.MORPH_CLOSE, kernel).astype(np.float32)
    density = np.log((paper + 8) / (image + np.float32(8))).clip(0)
    norms = np.sqrt(np.einsum("yxc,yxc->yx", density, density))
    is_ink = norms > MIN_OPTICAL_DENSITY
    if not is_ink.any():
        return None
    colours = density[is_ink] / norms[is_ink, None]
    fractions = pen_fraction[is_ink]
    pen_colour = np.median(colours[fractions >= np.percentile(fractions, 85)], axis=0)
    is_print = colours @ pen_colour < SAME_COLOUR_COSINE * np.linalg.norm(pen_colour)
    is_print &= colours.min(axis=1) < MAX_CHANNEL_RATIO * colours.max(axis=1)
    if is_print.sum() <= MIN_COLOURED_RATIO * fractions.sum() or fractions[is_print].mean() > 0.85:
        return None
    print_colour = np.median(colours[is_print], axis=0)
    amounts = density @ np.linalg.pinv(np.stack([pen_colour, print_colour]))
    print_density = np.minimum(amounts[..., 1].clip(0) * (print_colour @ LUMA), density @ LUMA)
    return np.rint(255 * np.exp(print_density - density @ LUMA)).astype(np.uint8)


def _scale_image(image: ImageArray, scale: float) -> ImageArray:
    size = [max(1, round(length * scale)) for length in image.shape[1::-1]]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)
