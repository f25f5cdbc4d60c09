"""Training targets and losses of the detector and the separator."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torchvision.ops import generalized_box_iou_loss

from sigmodels.segmenter.runtime import BOX_UNIT_PX, CELL_PX, PAGE_AREA_PX, compute_contrast
from sigmodels.synthetic.pages.scanning import ScannedPage
from sigmodels.training.tensors import get_device
from sigmodels.types import FloatArray

PAGE_DIAGONALS_PX, THUMBNAIL_DIAGONALS_PX = (0, 420), (80, np.inf)
"""The range of signature sizes that the detector must find at each input size."""
CENTRE_FRACTION = 0.6
"""The central part of a box, whose cells are positives. Its other cells are ignored."""
MIN_VISIBLE_LEVEL = 10


def _to_input_tensor(network: nn.Module, pages: Sequence[ScannedPage]) -> Tensor:
    contrast = torch.from_numpy(np.stack([compute_contrast(page.image) for page in pages]))
    return contrast.to(get_device(network), memory_format=torch.channels_last)


def _compute_cell_targets(page: ScannedPage) -> FloatArray:
    """Return (9, rows, columns): centre, its weight, pen, print, box weight and box distances."""
    kernel = np.ones((CELL_PX, CELL_PX), np.uint8)
    pen, printed = (
        cv2.dilate(layer, kernel, anchor=(0, 0))[::CELL_PX, ::CELL_PX] > MIN_VISIBLE_LEVEL
        for layer in (page.pen, page.printed)
    )
    y, x = CELL_PX * (np.indices(pen.shape) + 0.5)
    targets = np.zeros((9, *pen.shape), np.float32)
    targets[1] = targets[5:] = 1
    targets[2:4] = pen, printed
    min_diagonal, max_diagonal = (
        PAGE_DIAGONALS_PX if page.pen.size > PAGE_AREA_PX / 2 else THUMBNAIL_DIAGONALS_PX
    )
    for left, top, right, bottom in page.boxes:
        width, height = right - left, bottom - top
        x_offset = np.abs(2 * x - left - right) / max(width, 2 * CELL_PX)
        offset = np.maximum(x_offset, np.abs(2 * y - top - bottom) / max(height, 2 * CELL_PX))
        if not 0.6 * min_diagonal < (diagonal := np.hypot(width, height)) < 1.4 * max_diagonal:
            continue
        targets[1][offset < 1] = 0
        if min_diagonal < diagonal < max_diagonal and (centre := offset < CENTRE_FRACTION).any():
            targets[0][centre] = 1
            targets[1][centre] = (30 / centre.sum()) ** 0.7
        if (inside := offset < 0.85).any():
            targets[4][inside] = (1.1 - offset[inside]) / (1.1 - offset[inside]).sum()
            targets[5:, inside] = np.stack([x - left, y - top, right - x, bottom - y])[:, inside]
    return targets


def compute_detector_losses(detector: nn.Module, pages: Sequence[ScannedPage]) -> dict[str, Tensor]:
    """Return the loss terms, summed over `pages`, which must have the same shape."""
    outputs = detector(_to_input_tensor(detector, pages)).float()
    targets = outputs.new_tensor(np.stack([_compute_cell_targets(page) for page in pages]))
    centre = cross_entropy(outputs[:, 0], targets[:, 0], targets[:, 1], reduction="sum") / 30
    class_weights = 0.15 + targets[:, 2:4].amax(1, keepdim=True) + 2 * targets[:, 2:3]
    class_losses = cross_entropy(outputs[:, 1:3], targets[:, 2:4], class_weights, reduction="none")
    has_box = targets[:, 4] > 0
    signs = outputs.new_tensor([-1, -1, 1, 1])
    distances = BOX_UNIT_PX * outputs[:, 3:].movedim(1, -1)[has_box].clamp(max=5).exp()
    box_losses = generalized_box_iou_loss(
        signs * distances, signs * targets[:, 5:].movedim(1, -1)[has_box]
    )
    return {
        "middle": centre,
        "box": 4 * (box_losses * targets[:, 4][has_box]).sum(),
        "kind": 4 * (class_losses.sum((1, 2, 3)) / class_weights.sum((1, 2, 3))).sum() / 2,
    }


def compute_separator_losses(
    separator: nn.Module, tiles: Sequence[ScannedPage]
) -> dict[str, Tensor]:
    outputs = separator(contrast := _to_input_tensor(separator, tiles)).float()
    pen = outputs.new_tensor(np.stack([page.pen for page in tiles])) / 255
    printed = outputs.new_tensor(np.stack([page.printed for page in tiles])) / 255
    darkness = pen + printed * (1 - pen)
    pen_level = pen.amax((1, 2), keepdim=True).clamp(min=0.2)
    near_pen = nn.functional.max_pool2d(pen, 8, 8).repeat_interleave(8, 1).repeat_interleave(8, 2)
    weight = (darkness / pen_level).clamp(max=1) * (1 + 2 * (near_pen > 0.05)) + 0.002
    fraction_loss = cross_entropy(
        outputs[:, 0], (pen + 1e-4) / (darkness + 2e-4), weight, reduction="sum"
    )
    # A stroke stays visible under print that is faint, or transparent in one channel.
    is_occluded = ((printed > 0.6 * pen_level) & (contrast.amin(1) > 0.55)).float()
    occlusion_loss = cross_entropy(outputs[:, 1], is_occluded, weight + 0.02, reduction="sum")
    return {"share": fraction_loss / weight.sum(), "hidden": 0.15 * occlusion_loss / weight.sum()}
