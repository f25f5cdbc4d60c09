"""Inference with the detector and the separator, on ONNX Runtime."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from sigmodels.files import compute_sha256
from sigmodels.onnx_sessions import create_session
from sigmodels.types import FloatArray, ImageArray

DETECTOR_FILE = "detector.onnx"
SEPARATOR_FILE = "separator.onnx"
PAGE_AREA_PX = 486_400
"""The detector's input area for small signatures."""
THUMBNAIL_AREA_PX = 36_864
"""The detector's input area for large signatures."""
CELL_PX = 8
"""The detector's output stride."""
BOX_UNIT_PX = 32
SIDE_MULTIPLE_PX = 32
SEPARATION_DIAGONAL_PX = 400
"""A signature is scaled to this diagonal for the separator."""
BACKGROUND_KERNEL_PX = 21
MIN_CONTRAST_LEVELS = 48
MIN_PRINT_CONTRAST = 0.22
"""Below this contrast, the detector confuses paper texture with a printed background."""


class DetectorOutput(NamedTuple):
    """The detector's predictions on a grid. The first three are (rows, columns) probabilities."""

    signature: FloatArray
    handwriting: FloatArray
    print: FloatArray
    boxes: FloatArray
    """Shape (rows, columns, 4): the signature box that each cell predicts, in image pixels."""
    centres: FloatArray
    """Shape (rows, columns, 2): each cell's (x, y), in image pixels."""


@dataclass(frozen=True)
class Segmenter:
    directory: Path

    def run_detector(self, image: ImageArray, area_px: int) -> DetectorOutput:
        """Predict signature boxes, handwriting and print.

        Args:
            image: Shape (H, W) or (H, W, 3).
            area_px: The approximate area to which `image` is resized for the network.
        """
        size = np.array(image.shape[1::-1])
        blocks = np.rint(size * np.sqrt(area_px / size.prod()) / SIDE_MULTIPLE_PX).clip(1, 128)
        resized = downsample_image(image, *(SIDE_MULTIPLE_PX * blocks.astype(int)))
        contrast = compute_contrast(resized)
        outputs = self._detector.run(None, {"contrast": contrast[None]})[0][0]
        scale = size / resized.shape[1::-1]
        centres = CELL_PX * (np.indices(outputs.shape[1:])[::-1].transpose(1, 2, 0) + 0.5) * scale
        spans = BOX_UNIT_PX * np.exp(outputs[3:].clip(max=5)).transpose(1, 2, 0)
        boxes = np.dstack([centres - scale * spans[..., :2], centres + scale * spans[..., 2:]])
        signature, handwriting, printed = expit(outputs[:3])
        peaks = cv2.dilate(contrast.max(axis=0), np.ones((CELL_PX,) * 2, np.uint8), anchor=(0, 0))
        printed *= peaks[::CELL_PX, ::CELL_PX] > MIN_PRINT_CONTRAST
        boxes = boxes.clip(0, np.tile(size, 2))
        return DetectorOutput(signature, handwriting, printed, boxes, centres)

    def run_separator(self, image: ImageArray) -> FloatArray:
        """Separate handwriting from print in an (H, W) or (H, W, 3) `image`.

        Returns:
            Shape (2, H, W): the pen's fraction of each pixel's darkness, and the probability
            that print occludes a stroke there.
        """
        height, width = image.shape[:2]
        contrast = np.pad(compute_contrast(image), [(0, 0), (0, -height % 16), (0, -width % 16)])
        (logits,) = self._separator.run(None, {"contrast": contrast[None]})
        return expit(logits[0, :, :height, :width])

    @cached_property
    def _detector(self) -> Any:
        return create_session((self.directory / DETECTOR_FILE).read_bytes())

    @cached_property
    def _separator(self) -> Any:
        return create_session((self.directory / SEPARATOR_FILE).read_bytes())


@cache
def load_default_segmenter() -> Segmenter:
    """Return the segmenter whose weights are in this package."""
    return Segmenter(Path(__file__).parent)


@cache
def compute_segmenter_checksum() -> str:
    """Return the SHA-256 of the default segmenter's two weight files."""
    paths = (load_default_segmenter().directory / name for name in (DETECTOR_FILE, SEPARATOR_FILE))
    return compute_sha256(b"".join(path.read_bytes() for path in paths))


def compute_contrast(image: ImageArray) -> FloatArray:
    """Compute the input of both networks, for training and for inference.

    Args:
        image: Shape (H, W) or (H, W, 3).

    Returns:
        Shape (3, H, W): each pixel's darkness relative to the local background, per channel.
        The maximum is scaled to 1, so that pencil resembles ink.
    """
    paper = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((BACKGROUND_KERNEL_PX,) * 2, np.uint8))
    darkness = cv2.divide(paper - image, np.maximum(paper, int(paper.max()) // 2 + 1), scale=255)
    noise_level = np.sort(darkness[::5, ::5], axis=None)[darkness[::5, ::5].size // 3]
    level_range = max(darkness.max() - noise_level, MIN_CONTRAST_LEVELS)
    levels = (np.arange(256, dtype=np.float32) - noise_level) / level_range
    contrast = cv2.LUT(darkness, levels.clip(0) ** np.float32(0.7))
    return np.stack([contrast] * 3 if image.ndim == 2 else cv2.split(contrast))


def downsample_image(image: ImageArray, width: int, height: int) -> ImageArray:
    """Resize by repeated halving, the only factor for which OpenCV's INTER_AREA is fast."""
    while image.shape[1] >= 2 * width and len(image) >= 2 * height:
        even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
        image = np.asarray(cv2.resize(even, None, None, 0.5, 0.5, cv2.INTER_AREA), np.uint8)
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR), np.uint8)
