"""Tracing and rendering the pen's path, which is independent of paper, ink, pen and position."""

import cmath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from skimage.morphology import skeletonize

from sigmodels.errors import UnusableImageError
from sigmodels.imaging.components import compute_ranks, find_nonzero
from sigmodels.imaging.ink import Ink, blur_image
from sigmodels.types import FloatArray, ImageArray

TRACER_VERSION = 1
"""Recorded in bundles. Increment it with any change to the preprocessed pixels."""
FRAME_DEVIATIONS = np.array([4.5, 5.4], dtype=np.float32)
"""The frame's width and height in standard deviations of the path. Long flourishes are clipped."""
INK_BLUR_PX = 2.0
SUPERSAMPLING = 4
MIN_AXIS_COHERENCE = 0.8
MIN_PATH_PX = 30
MIN_DEVIATION_PX = 1.5

Deformation = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
"""Transforms (N, 2) points, in fractions of the frame from its centre, and their (N,) pressure."""


@dataclass(frozen=True)
class Strokes:
    points: FloatArray
    """Shape (N, 2): the skeleton's pixels as (x, y) in the scan, in row-major order."""
    pressure: FloatArray
    """Shape (N,): the rank, from 0 to 1, of the ink per unit length, whatever the pen's colour."""
    centre: FloatArray
    extent: FloatArray
    """The width and height of the frame around `centre` that a rendered image shows."""
    angle: float
    """The frame's rotation in radians, along the principal axis. It makes a rendered image
    invariant to the sheet's rotation, up to 180°."""
    ink: ImageArray
    """Shape (H, W): the darkness of the traced ink, with 0 for paper."""

    def to_frame_coordinates(self, points: FloatArray) -> FloatArray:
        """Convert (N, 2) scan coordinates to offsets from `centre` along the frame's axes."""
        return (points - self.centre) @ _make_rotation(self.angle)

    def to_scan_coordinates(self, points: FloatArray) -> FloatArray:
        return points @ _make_rotation(-self.angle) + self.centre

    def with_scan_orientation(self) -> "Strokes":
        """Align the frame with the sheet, since a round signature's principal axis is unstable."""
        return replace(self, angle=0, extent=FRAME_DEVIATIONS * self.points.std(axis=0))

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Convert for safetensors. NumPy's own format is parsed by `ast`, unsafe in threads."""
        indices = np.flatnonzero(self.ink > 0)
        return {
            f"{prefix}ink_shape": np.array(self.ink.shape),
            f"{prefix}ink_places": indices.astype(np.uint32),
            f"{prefix}ink": self.ink.ravel()[indices],
            f"{prefix}path": np.ascontiguousarray(np.column_stack([self.points, self.pressure])),
            f"{prefix}frame": np.array([*self.centre, *self.extent, self.angle]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Strokes":
        path = arrays[f"{prefix}path"]
        frame = arrays[f"{prefix}frame"]
        ink = np.zeros(arrays[f"{prefix}ink_shape"], np.uint8)
        ink.ravel()[arrays[f"{prefix}ink_places"]] = arrays[f"{prefix}ink"]
        return cls(path[:, :2], path[:, 2], frame[:2].astype(np.float32), frame[2:4], frame[4], ink)


def _make_rotation(angle: float) -> FloatArray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def trace_strokes(ink: Ink) -> Strokes:
    """Skeletonise `ink`, and estimate the pressure and the frame.

    Raises:
        UnusableImageError: The ink is empty, a dot or a straight line.
    """
    if not ink.mask.any():
        raise UnusableImageError("is blank: it holds only specks")
    left, top, width, height = cv2.boundingRect(ink.mask.astype(np.uint8))
    margin = round(4 * INK_BLUR_PX)
    origin = max(left - margin, 0), max(top - margin, 0)
    box = np.s_[origin[1] : top + height + margin, origin[0] : left + width + margin]
    skeleton = skeletonize(ink.mask[box])
    rows, columns = find_nonzero(skeleton).T
    points = (np.stack([columns, rows], axis=1) + origin).astype(np.float32)
    if len(points) < MIN_PATH_PX:
        area = int(ink.mask.sum())
        raise UnusableImageError(f"has no signature on it: the ink is a dot of {area} pixels")
    if np.linalg.eigvalsh(np.cov(points.T))[0] < MIN_DEVIATION_PX**2:
        raise UnusableImageError("has no signature on it: the ink is one straight line")

    ink_density = blur_image(ink.darkness[box] * ink.mask[box], INK_BLUR_PX)
    path_density = blur_image(skeleton, INK_BLUR_PX)
    pressure = compute_ranks(ink_density[rows, columns] / path_density[rows, columns])
    angle = _estimate_baseline_angle(points, path_density)
    extent = FRAME_DEVIATIONS * (points @ _make_rotation(angle)).std(axis=0)
    levels = np.maximum(cv2.convertScaleAbs(ink.darkness, alpha=255), 1) * ink.mask
    return Strokes(points, pressure.astype(np.float32), points.mean(axis=0), extent, angle, levels)


def _estimate_baseline_angle(points: FloatArray, path_density: FloatArray) -> float:
    """Return the principal axis, blended with the stroke slant if the signature is round."""

    def compute_orientation(x: FloatArray, y: FloatArray) -> complex:
        """The phase is twice the dominant direction, and the magnitude is its coherence."""
        xx, xy, yy = (float(np.vdot(a, b)) for a, b in [(x, x), (x, y), (y, y)])
        return complex(xx - yy, 2 * xy) / (xx + yy)

    orientation = compute_orientation(*(points - points.mean(axis=0)).T)
    if (slant_weight := 1 - abs(orientation) / MIN_AXIS_COHERENCE) > 0:
        orientation += slant_weight * compute_orientation(*reversed(np.gradient(path_density)))
    return cmath.phase(orientation) / 2


def render_strokes(
    strokes: Strokes,
    height: int,
    width: int,
    pen_px: float,
    lightest: float,
    deformation: Deformation | None = None,
) -> ImageArray:
    """Render the frame as a (height, width) image, light on black, with a constant pen width."""
    size = np.array([width, height]) * SUPERSAMPLING
    points, pressure = _interpolate_points(strokes, int(np.ceil((size / strokes.extent).max())))
    normalized: FloatArray = strokes.to_frame_coordinates(points) / strokes.extent
    if deformation:
        normalized, pressure = deformation(normalized, pressure)
    x, y = np.floor((normalized + 0.5) * size).astype(int).T
    inside = (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
    shades = np.rint(255 * (lightest + (1 - lightest) * pressure)).astype(np.uint8)
    canvas = np.zeros(size[::-1], dtype=np.uint8)
    np.maximum.at(canvas.ravel(), (y * size[0] + x)[inside], shades[inside])
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(pen_px * SUPERSAMPLING),) * 2)
    image = cv2.resize(cv2.dilate(canvas, kernel), (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(image, dtype=np.uint8)


def _interpolate_points(strokes: Strokes, divisions: int) -> tuple[FloatArray, FloatArray]:
    """Add points between neighbouring skeleton pixels, so that an enlarged line has no gaps."""
    points = [strokes.points]
    pressure = [strokes.pressure]
    x, y = strokes.points.astype(np.int64).T
    stride = x.max() + 2
    indices = y * stride + x  # Ascending, since the points are in row-major order.
    is_skeleton = np.zeros(indices[-1] + stride + 2, dtype=bool)
    is_skeleton[indices] = True
    steps = (np.arange(1, divisions) / divisions).astype(np.float32)[:, None, None]
    for dx, dy in ((1, 0), (-1, 1), (0, 1), (1, 1)):
        linked = np.flatnonzero(is_skeleton[indices + dy * stride + dx])
        points.append((strokes.points[linked] + steps * np.array([dx, dy])).reshape(-1, 2))
        pressure.append(np.tile(strokes.pressure[linked], len(steps)))
    return np.concatenate(points), np.concatenate(pressure)
