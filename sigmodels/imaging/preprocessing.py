"""The image that a model receives: bright ink on a dark background, at a fixed size."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from sigmodels.errors import UnusableImageError
from sigmodels.imaging.framing import compute_frame_transform, fit_to_frame
from sigmodels.imaging.ink import Ink, blur_image, resize_image
from sigmodels.imaging.outline import Outline, render_outline
from sigmodels.imaging.signature_area import crop_and_trace
from sigmodels.imaging.strokes import (
    SUPERSAMPLING,
    Deformation,
    Strokes,
    render_strokes,
    trace_strokes,
)
from sigmodels.types import FloatArray, FrozenModel, ImageArray

WIDTH_IN_RADII = 4.1
"""The approximate width of a rendered image, in root-mean-square radii of its ink."""


class PreprocessingConfig(FrozenModel):
    kind: Literal["outline", "strokes", "grey", "uncropped"] = "strokes"
    """`outline` is the ink's outline at a standard pen width, and `strokes` renders the skeleton.
    `grey` is the cropped scan, whose paper and ink can leak the labels. `uncropped` is the whole
    scan, and is only for the reproductions."""
    height: int = Field(112, ge=16, le=1024, multiple_of=16)
    """The image's height in pixels."""
    width: int = Field(224, ge=16, le=1024, multiple_of=16)
    """The image's width in pixels."""
    pen_px: float = Field(1.75, ge=0.5, le=8)
    """The width of the rendered strokes, in pixels."""
    lightest: float = Field(0.27, gt=0, le=1)
    """The intensity of the lowest pen pressure, where the highest is 1."""

    @property
    def is_traced(self) -> bool:
        """Whether the images show only the strokes, and nothing of the paper or the pen."""
        return self.kind in {"outline", "strokes"}

    def preprocess_scan(self, scan: ImageArray) -> ImageArray:
        """Convert an (H, W) scan of one signature, with no print, to a (height, width) image."""
        if self.kind == "uncropped":
            return self._resize_and_invert(scan)
        return self.preprocess_crop(*crop_and_trace(scan)[:2])

    def preprocess_crop(self, crop: ImageArray, strokes: Strokes) -> ImageArray:
        """Like `preprocess_scan`, for an (H, W) `crop` that is already traced."""
        return self.render_strokes(strokes) if self.is_traced else self._resize_and_invert(crop)

    def render_strokes(
        self, strokes: Strokes, deformation: Deformation | None = None
    ) -> ImageArray:
        size = self.height, self.width
        if self.kind != "outline":
            return render_strokes(strokes, *size, self.pen_px, self.lightest, deformation)
        return fit_to_frame(self._render_outline(strokes, deformation).pixels, *size)

    def project_points(self, strokes: Strokes) -> FloatArray:
        """Return the (N, 2) positions of `strokes.points`, in fractions of the rendered image."""
        if self.kind != "outline":
            return strokes.to_frame_coordinates(strokes.points) / strokes.extent + 0.5
        pixels, origin = self._render_outline(strokes)
        transform = compute_frame_transform(pixels, self.height, self.width)
        positions = (strokes.points - origin) @ transform[:, :2].T + transform[:, 2]
        return (positions + 0.5) / [self.width, self.height]

    def rerender_images(self, images: ImageArray, source: "PreprocessingConfig") -> ImageArray:
        """Pass generated images through the same renderer as real ones.

        Args:
            images: Shape (N, source.height, source.width).
            source: The preprocessing on which the generator was trained.

        Returns:
            Shape (N, height, width). An image with no traceable strokes is blank.
        """
        results = np.zeros((len(images), self.height, self.width), dtype=np.uint8)
        for index, image in enumerate(images):
            with suppress(UnusableImageError):
                results[index] = self._rerender_image(image, source)
        return results

    def _rerender_image(self, image: ImageArray, source: "PreprocessingConfig") -> ImageArray:
        if not source.is_traced:
            return self._resize_and_invert(255 - image)
        levels = image.astype(np.float32) / 255
        enlarged = cv2.resize(levels, None, None, SUPERSAMPLING, SUPERSAMPLING, cv2.INTER_CUBIC)
        # Trace ridges only, since adjacent parallel strokes would otherwise merge.
        enlarged = blur_image(enlarged, SUPERSAMPLING / 3)
        ridges = enlarged > 0.95 * blur_image(enlarged, SUPERSAMPLING)
        strokes = trace_strokes(Ink(enlarged, ridges & (enlarged > source.lightest / 2)))
        extent = np.array(enlarged.shape[::-1], dtype=np.float32)  # The image is already framed.
        return self.render_strokes(replace(strokes, centre=extent / 2, extent=extent, angle=0))

    def _resize_and_invert(self, scan: ImageArray) -> ImageArray:
        return 255 - resize_image(scan, self.height, self.width)

    def _render_outline(self, strokes: Strokes, deformation: Deformation | None = None) -> Outline:
        radius = float(np.hypot(*strokes.points.std(axis=0)))
        pen_px = self.pen_px * WIDTH_IN_RADII * radius / self.width
        return render_outline(strokes, pen_px, self.lightest, deformation)


OUTLINE_PREPROCESSING = PreprocessingConfig(
    kind="outline", height=128, width=256, pen_px=3, lightest=0.1
)
"""The default matcher's preprocessing."""
