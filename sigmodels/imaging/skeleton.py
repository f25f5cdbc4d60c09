"""A signature's skeleton as oriented points, and its rotation-invariant keypoints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from sigmodels.imaging.strokes import Strokes
from sigmodels.types import FloatArray, IndexArray

ComplexArray = np.ndarray
"""Positions or directions as complex numbers, x + iy."""
SPACING_PX = 3
WINDOW_RADIUS_PX = 3
MAX_KEYPOINTS = 256
WHITENING_EXPONENT = 0.75
"""The fraction of the signature's elongation that is removed before keypoints are described."""
MAP_RADIUS_PX = 26
"""The signature's radius on the feature map from which descriptors are sampled."""
MAP_BLUR_PX = 1.2
PRESSURE_WEIGHT = 4
CHANNELS = 4
MAX_SIMPLE_POINTS = 600
MAX_SIMPLE_CORNERS = 40
_RINGS = [radius * np.exp(2j * np.pi * np.arange(n) / n) for radius, n in ((2.4, 6), (5.2, 10))]
_PATTERN = np.concatenate(_RINGS).astype(np.complex64)
_OPPOSITE = np.abs(_PATTERN[:, None] + _PATTERN).argmin(axis=1)
_WINDOW = np.indices((2 * WINDOW_RADIUS_PX + 1,) * 2).reshape(2, -1) - WINDOW_RADIUS_PX
_OFFSETS = (_WINDOW[1] + 1j * _WINDOW[0]).astype(np.complex64)


class Keypoints(NamedTuple):
    """K points of a skeleton with their local descriptors.

    Attributes:
        indices: (K,) indices into `Skeleton.points`.
        positions: (K,) positions in the whitened frame, where the signature's radius is about 1.
        orientations: (K,) unit stroke directions in that frame.
        descriptors: (K, 64) unit vectors, sampled relative to `orientations`.
    """

    indices: IndexArray
    positions: ComplexArray
    orientations: ComplexArray
    descriptors: FloatArray

    def select_with_stride(self, stride: int) -> "Keypoints":
        fields: Iterable[np.ndarray] = self
        return Keypoints(*(field[::stride] for field in fields))

    def get_bidirectional_descriptors(self) -> FloatArray:
        """Return (2K, 64): the descriptors, then their 180° rotations, as strokes are unsigned."""
        count = len(self.indices)
        rotated = self.descriptors.reshape(count, -1, CHANNELS)[:, _OPPOSITE]
        return np.vstack([self.descriptors, rotated.reshape(count, -1)])


@dataclass(frozen=True, eq=False)
class Skeleton:
    """N points on a signature's centre line. Instances compare and hash by identity.

    Attributes:
        points: (N,) positions, in pixels at the standard signature size.
        tangents: (N,) unit stroke directions.
        pressure: (N,) ink darkness, from 0 to 1.
    """

    points: ComplexArray
    tangents: ComplexArray
    pressure: FloatArray

    @classmethod
    def from_strokes(cls, strokes: Strokes) -> "Skeleton":
        """Subsample `strokes` on a grid, and fit a subpixel position and tangent at each point."""
        x, y = strokes.points.astype(np.intp).T + WINDOW_RADIUS_PX
        width = x.max() + WINDOW_RADIUS_PX + 1
        mask = np.zeros((y.max() + WINDOW_RADIUS_PX + 1) * width, np.uint8)
        mask[y * width + x] = 1
        _, indices = np.unique(y // SPACING_PX * width + x // SPACING_PX, return_index=True)
        windows = (y * width + x)[indices, None] + _WINDOW[0] * width + _WINDOW[1]
        weights = mask[windows].astype(np.float32)
        weights *= np.exp(-(np.abs(_OFFSETS) ** 2) / WINDOW_RADIUS_PX**2)
        centroids = weights @ _OFFSETS / weights.sum(axis=1)
        second_moments = weights @ _OFFSETS**2 / weights.sum(axis=1) - centroids**2
        points = x[indices] + 1j * y[indices] - WINDOW_RADIUS_PX * (1 + 1j) + centroids
        tangents = np.exp(0.5j * np.angle(second_moments))
        return cls(points.astype(np.complex64), tangents, strokes.pressure[indices])

    def to_bytes(self) -> bytes:
        """Quantize to four 16-bit integers a point: x, y, angle and pressure."""
        angles = np.angle(self.tangents) / np.pi % 1
        columns = self.points.real / 4096, self.points.imag / 4096, angles, self.pressure
        return np.rint(65535 * np.column_stack(columns).clip(0, 1)).astype("<u2").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Skeleton":
        x, y, angles, pressure = np.frombuffer(content, "<u2").reshape(-1, 4).T / np.float32(65535)
        return cls(4096 * (x + 1j * y), np.exp(1j * np.pi * angles), pressure)

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """Return real arrays for safetensors, with the keypoints, which are slow to compute."""
        fields = (self.points, self.tangents, self.pressure, *self.keypoints[:3])
        arrays = {f"{prefix}{i}": field.view(field.real.dtype) for i, field in enumerate(fields)}
        return arrays | {f"{prefix}descriptors": self.keypoints.descriptors.astype(np.float16)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "Skeleton":
        points, tangents, pressure, indices, positions, orientations = (
            arrays[f"{prefix}{i}"] for i in range(6)
        )
        skeleton = cls(points.view(np.complex64), tangents.view(np.complex64), pressure)
        descriptors = arrays[f"{prefix}descriptors"].astype(np.float32)
        vars(skeleton)["keypoints"] = Keypoints(
            indices, positions.view(np.complex64), orientations.view(np.complex64), descriptors
        )
        return skeleton

    def is_simple(self) -> bool:
        """Return whether it is short and has few corners or crossings, like a cross or a tick."""
        if len(self.points) > MAX_SIMPLE_POINTS:
            return False
        positions = self.points.view(np.float32).reshape(-1, 2)
        _, neighbours = KDTree(positions).query(positions, min(7, len(positions)))
        angles = np.angle((self.tangents[neighbours] * self.tangents[:, None].conj()) ** 2) / 2
        return bool(np.sum(np.abs(angles).max(axis=1) > 0.5) < MAX_SIMPLE_CORNERS)

    @cached_property
    def keypoints(self) -> Keypoints:
        positions, feature_map = self._feature_map
        indices = self.sample_indices(MAX_KEYPOINTS)
        features = _sample_bilinear(feature_map, positions[indices, None])[:, 0]
        orientations = np.exp(0.5j * np.arctan2(features[:, 2], features[:, 1]))
        # Rounded to the precision of `to_arrays`, so that serialization changes no result.
        descriptors = self.compute_descriptors(indices, orientations).astype(np.float16)
        return Keypoints(
            indices,
            positions[indices] / MAP_RADIUS_PX,
            orientations,
            descriptors.astype(np.float32),
        )

    def sample_indices(self, max_count: int) -> IndexArray:
        """Return at most `max_count` evenly spaced indices into `points`."""
        return np.linspace(0, len(self.points) - 1, min(max_count, len(self.points))).astype(int)

    def compute_descriptors(self, indices: IndexArray, orientations: ComplexArray) -> FloatArray:
        """Describe the strokes on two rings around some points.

        Args:
            indices: (K,) indices into `points`.
            orientations: (K,) or (1,) unit rotations of the sampling pattern.

        Returns:
            (K, 64) L2-normalized descriptors.
        """
        positions, feature_map = self._feature_map
        pattern = positions[indices, None] + orientations[:, None] * _PATTERN
        samples = _sample_bilinear(feature_map, pattern)
        samples[..., 1:3].view(np.complex64)[..., 0] *= orientations[:, None].conj() ** 2
        samples /= np.sqrt(samples[..., :1] + 0.2 * samples[..., 0].mean())
        mean = samples.mean(axis=0)
        descriptors = (samples - (mean + mean[_OPPOSITE]) / 2).reshape(len(indices), -1)
        norms = np.sqrt(np.einsum("pf,pf->p", descriptors, descriptors) + 1e-9)
        return descriptors / norms[:, None]

    @cached_property
    def _feature_map(self) -> tuple[ComplexArray, FloatArray]:
        """The points' (N,) positions on the whitened feature map, and that map."""
        centred = self.points - self.points.mean()
        variances, axes = np.linalg.eigh(np.cov(centred.real, centred.imag) + np.eye(2))
        whitening = (axes * variances ** (-WHITENING_EXPONENT / 2)) @ axes.T
        radius = np.sqrt((variances ** (1 - WHITENING_EXPONENT)).sum())
        whitening = (whitening / radius).astype(np.float32)
        points, tangents = (
            (vectors.view(np.float32).reshape(-1, 2) @ whitening).view(np.complex64)[:, 0]
            for vectors in (centred, self.tangents)
        )
        points = MAP_RADIUS_PX * (points - complex(points.real.min(), points.imag.min())) + 4 + 4j
        return points, _render_map(points, tangents, PRESSURE_WEIGHT * (self.pressure - 0.5))


def _render_map(points: ComplexArray, tangents: ComplexArray, pressure: FloatArray) -> FloatArray:
    """Return (H, W, 4): stroke density, the double-angle direction's x and y, and pressure."""
    x = (2 * points.real + 1.5).astype(np.intp)
    y = (2 * points.imag + 1.5).astype(np.intp)
    width, height = x.max() // 2 + 5, y.max() // 2 + 5
    lengths = np.abs(tangents)
    directions = tangents**2 / lengths
    values = np.stack([lengths, directions.real, directions.imag, lengths * pressure], axis=1)
    # Each point is splatted onto every pixel that is within a quarter of a pixel of it.
    pixels = np.stack([(y - dy) // 2 * width + (x - dx) // 2 for dy in (0, 1) for dx in (0, 1)])
    indices = CHANNELS * pixels[..., None] + np.arange(CHANNELS)
    sums = np.bincount(indices.ravel(), np.tile(values.ravel(), 4), height * width * CHANNELS)
    feature_map = sums.astype(np.float32).reshape(height, width, CHANNELS)
    return np.asarray(cv2.GaussianBlur(feature_map, (7, 7), MAP_BLUR_PX), np.float32)


def _sample_bilinear(feature_map: FloatArray, positions: ComplexArray) -> FloatArray:
    grid = positions.astype(np.complex64).view(np.float32).reshape(*positions.shape, 2)
    return np.asarray(cv2.remap(feature_map, grid, None, cv2.INTER_LINEAR), np.float32)
