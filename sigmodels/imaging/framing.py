"""Fitting ink into an image of fixed size, and rotating such an image."""

from typing import NamedTuple

import cv2
import numpy as np

from sigmodels.imaging.strokes import FRAME_DEVIATIONS
from sigmodels.types import FloatArray, ImageArray

INK_THRESHOLD = 32
"""Pixels up to this level do not affect the frame."""


class InkMoments(NamedTuple):
    """The centroid and covariance of the ink pixels, in (x, y) order."""

    centre: FloatArray
    covariance: FloatArray

    @classmethod
    def from_image(cls, image: ImageArray) -> "InkMoments":
        m = cv2.moments((image > INK_THRESHOLD).view(np.uint8), binaryImage=True)
        area = m["m00"] or 1
        covariance = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) / area
        return cls(np.array([m["m10"], m["m01"]]) / area, covariance + np.eye(2) / 12)


def compute_frame_transform(image: ImageArray, height: int, width: int) -> FloatArray:
    """Return the (2, 3) affine map into the frame. Ink taller than wide is rotated by 90°."""
    moments = InkMoments.from_image(image)
    x_variance, y_variance = moments.covariance.diagonal()
    rotation = _make_rotation(90 if y_variance > x_variance else 0)
    return _fit_transform(moments, rotation, height, width)


def fit_to_frame(image: ImageArray, height: int, width: int) -> ImageArray:
    return _warp_image(image, compute_frame_transform(image, height, width), height, width)


def rotate_image(image: ImageArray, degrees: float) -> tuple[ImageArray, FloatArray]:
    """Compute what `fit_to_frame` would return for the same ink, rotated anticlockwise.

    Returns:
        The rotated image, of the same shape, and the (2, 3) affine map from `image` to it.
    """
    if degrees == 180:  # This needs no resampling.
        return image[::-1, ::-1], np.column_stack([-np.eye(2), np.array(image.shape[::-1]) - 1])
    moments = InkMoments.from_image(image)
    linear = _make_rotation(degrees) @ np.diag([1 / compute_stretch(image, moments), 1])
    transform = _fit_transform(moments, linear, *image.shape)
    return _warp_image(image, transform, *image.shape), transform


def compute_stretch(image: ImageArray, moments: InkMoments) -> float:
    """Return the horizontal over the vertical scale with which `image` was framed."""
    x_scale, y_scale = image.shape[::-1] / FRAME_DEVIATIONS / np.sqrt(moments.covariance.diagonal())
    return float(x_scale / y_scale)


def _make_rotation(degrees: float) -> FloatArray:
    return np.asarray(cv2.getRotationMatrix2D((0, 0), degrees, 1), float)[:, :2]


def _fit_transform(moments: InkMoments, linear: FloatArray, height: int, width: int) -> FloatArray:
    """Scale by the geometric mean of filling both axes and preserving the aspect ratio."""
    size = np.array([width, height])
    scales = size / FRAME_DEVIATIONS / np.sqrt((linear @ moments.covariance @ linear.T).diagonal())
    linear = np.sqrt(scales * np.sqrt(scales.prod()))[:, None] * linear
    return np.column_stack([linear, (size - 1) / 2 - linear @ moments.centre])


def _warp_image(image: ImageArray, transform: FloatArray, height: int, width: int) -> ImageArray:
    """Warp with 2× supersampling, so that thin lines stay connected."""
    large = cv2.warpAffine(image, 2 * transform + [0, 0, 0.5], (2 * width, 2 * height))
    return np.asarray(cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
