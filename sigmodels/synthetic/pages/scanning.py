"""Scanner and camera simulation for a finished sheet, with its ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from sigmodels.synthetic.pages.sampling import choose_item, sample_log_uniform, sample_noise
from sigmodels.synthetic.pages.sheet import Sheet
from sigmodels.types import FloatArray, ImageArray


@dataclass(frozen=True)
class ScannedPage:
    image: ImageArray
    """(H, W, 3) RGB or (H, W) grey."""
    pen: ImageArray
    """(H, W) darkness of the handwriting alone."""
    printed: ImageArray
    boxes: FloatArray
    """(N, 4) left, top, right and bottom of each signature, in pixels."""

    def resize_to(self, height: int, width: int) -> "ScannedPage":
        image, pen, printed = (
            np.asarray(cv2.resize(layer, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
            for layer in (self.image, self.pen, self.printed)
        )
        return ScannedPage(image, pen, printed, self.boxes * width / self.image.shape[1])

    def rotate_anticlockwise(self) -> "ScannedPage":
        """Rotate by 90°."""
        image, pen, printed = (
            np.ascontiguousarray(np.rot90(layer)) for layer in (self.image, self.pen, self.printed)
        )
        left, top, right, bottom = self.boxes.T
        return ScannedPage(
            image, pen, printed, np.c_[top, len(image) - right, bottom, len(image) - left]
        )


def simulate_scan(sheet: Sheet, bitonal_probability: float = 0) -> ScannedPage:
    """Apply random rotation, blur, illumination, noise and compression to `sheet`.

    Args:
        sheet: The finished page, whose generator supplies the parameters.
        bitonal_probability: The probability of a 1-bit scan.
    """
    rng = sheet.rng
    size = (sheet.width, sheet.height)
    image = cv2.cvtColor(cv2.multiply(sheet.paper, sheet.pen, scale=1 / 255), cv2.COLOR_RGBA2RGB)
    pen, printed = (255 - cv2.extractChannel(layer, 3) for layer in (sheet.pen, sheet.paper))
    if (bitonal := rng.random() < bitonal_probability) or rng.random() < 0.35:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    boxes = np.array(sheet.signatures).reshape(-1, 4)
    if rng.random() < 0.6:
        photographed = rng.random() < 0.15
        angle = rng.normal(0, 6 if photographed else 1)
        photograph_scale = rng.uniform(0.65, 1)
        scale = photograph_scale if photographed else 1.0
        matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, scale)
        border = (choose_item([0, rng.uniform(20, 255)], rng) if photographed else 255,) * 3
        image = cv2.warpAffine(image, matrix, size, borderValue=border)
        pen, printed = (cv2.warpAffine(layer, matrix, size) for layer in (pen, printed))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
        half_sizes = scale * (boxes[:, 2:] - boxes[:, :2]) / 2
        boxes = np.c_[centres - half_sizes, centres + half_sizes]
    if rng.random() < 0.4:
        blur = rng.uniform(0.4, 0.9)
        image, pen, printed = (
            cv2.GaussianBlur(layer, (0, 0), blur) for layer in (image, pen, printed)
        )
    if bitonal:
        paper = float(np.median(image[::8, ::8]))
        roughness = rng.uniform(2, 14)
        level = paper - rng.uniform(0.2, 0.5) * max(paper - image.min(), 90)
        image = np.uint8(255) * (image + roughness * sample_noise(image.shape, 2, rng) > level)
    elif rng.random() < 0.65:
        brightness = rng.uniform(0.75, 1)
        unevenness = choose_item([0, 0.02, 0.08], rng)
        illumination = brightness + unevenness * sample_noise(pen.shape, max(size) / 2, rng)
        grain = sample_log_uniform(0.002, 0.02, rng) * sample_noise(
            pen.shape, rng.uniform(1.5, 3), rng
        )
        gain = (illumination + grain).astype(np.float32)
        image = cv2.multiply(
            image, gain if image.ndim == 2 else cv2.merge([gain] * 3), dtype=cv2.CV_8U
        )
        if rng.random() < 0.4:
            _, content = cv2.imencode(
                ".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
            )
            image = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)  # type: ignore[assignment]
    image_layer, pen_layer, printed_layer = (
        np.asarray(layer, np.uint8) for layer in (image, pen, printed)
    )
    return ScannedPage(image_layer, pen_layer, printed_layer, boxes.clip(0, 2 * size))
