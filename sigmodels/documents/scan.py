"""The decoded pixels of one page, in grey and in colour."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image, ImageOps

from sigmodels.documents.regions import FULL_PAGE, Box
from sigmodels.types import ImageArray


@dataclass(frozen=True)
class Scan:
    grey: ImageArray
    """Shape (H, W)."""
    page: int = 1
    box: Box = FULL_PAGE
    """The region of the page that `grey` shows."""
    original: Image.Image | None = None
    """The whole page, if it has colour channels."""

    @classmethod
    def from_image(cls, image: Image.Image, page: int = 1, box: Box | None = None) -> "Scan":
        row_scale = compute_row_scale(image)
        if image.mode == "LAB":
            image = image.convert("RGB")
        grey = _to_grey(image)
        if row_scale != 1:
            size = image.width, round(image.height * row_scale)
            grey = np.asarray(Image.fromarray(grey).resize(size))
        has_colour = Image.getmodebase(image.mode) != "L" and grey.shape == image.size[::-1]
        if box:
            grey = box.crop_image(grey)
        return cls(grey, page, box or FULL_PAGE, image if has_colour else None)

    @cached_property
    def colour(self) -> ImageArray:
        """Shape (H, W, 3), or else `grey`. It is lazy, since a clean crop does not need it."""
        if (image := self.original) is None:
            return self.grey
        if image.has_transparency_data:
            image = image.convert("RGBA")
            if _is_white_ink(*image.convert("LA").split()):
                return self.grey
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        rgb = image if image.mode == "RGB" else image.convert("RGB")
        return self.box.crop_image(np.asarray(rgb))


def compute_row_scale(image: Image.Image) -> float:
    """Return the vertical scale that makes the pixels square: about 2 for a fax, otherwise 1."""
    x_dpi, y_dpi = map(float, image.info.get("dpi") or (1, 1))
    return x_dpi / y_dpi if y_dpi > 0 and 1.5 < x_dpi / y_dpi < 2.5 else 1


def to_uint8(levels: np.ndarray) -> ImageArray:
    """Rescale to 0-255. White is the lowest of 1, 255, 4,095 and 65,535 that bounds `levels`."""
    white = next((level for level in (1, 255, 4095) if levels.max() <= level), 65535)
    return np.rint(np.clip(levels.astype(np.float32) * (255 / white), 0, 255)).astype(np.uint8)


def _to_grey(image: Image.Image) -> ImageArray:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these modes at 255.
        return to_uint8(np.asarray(image))
    if not image.has_transparency_data:
        return np.asarray(image.convert("L"))
    grey, alpha = image.convert("RGBA").convert("LA").split()
    if _is_white_ink(grey, alpha):  # It would be invisible on the white background.
        grey = ImageOps.invert(grey)
    return np.asarray(Image.composite(grey, Image.new("L", image.size, 255), alpha))


def _is_white_ink(grey: Image.Image, alpha: Image.Image) -> bool:
    opaque = np.asarray(alpha) > 127
    return bool(0 < opaque.mean() < 0.5 and np.asarray(grey)[opaque].min() > 200)
