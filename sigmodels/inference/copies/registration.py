"""Coarse-to-fine registration of two skeletons by non-rigid ICP, and features of the residuals."""

import copy
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from sigmodels.imaging.skeleton import ComplexArray, Skeleton
from sigmodels.inference.copies.keypoint_matching import KeypointMatches
from sigmodels.types import FloatArray, IndexArray

SOURCE_POINT_COUNT = 160
TARGET_POINT_COUNT = 400
DESCRIPTOR_SCHEDULE_PX = (60, 40), (30, 18), (20, 10)
"""The kernel bandwidth and the match tolerance of each descriptor-guided iteration."""
ICP_TOLERANCES_PX = 4, 2, 1
COARSE_BANDWIDTH_PX = 22
FINE_BANDWIDTH_PX = 14
INLIER_SIGMA_PX = 0.7
NEAR_SIGMA_PX = 2.5
PART_FRACTION = 0.4
"""A copy may be spliced from pieces, so the best-aligned part of this size is measured too."""
PART_RADIUS_PX = 50


class CopyFeatures(NamedTuple):
    """Features of a registered pair. All but `log_deformation` rise with similarity.

    Ratios are soft fractions of the questioned signature's points, and correlations are Fisher's
    z. Stored weights and trials depend on the field order.
    """

    keypoint_score: float
    descriptor_similarity: float
    quadratic_inlier_ratio: float
    coarse_inlier_ratio: float
    inlier_ratio: float
    strict_inlier_ratio: float
    near_ratio: float
    direction_agreement: float
    pressure_correlation: float
    fine_pressure_correlation: float
    log_deformation: float
    part_coarse_inlier_ratio: float
    part_inlier_ratio: float
    part_strict_inlier_ratio: float
    part_fine_pressure_correlation: float
    part_affine_inlier_ratio: float
    part_affine_strict_inlier_ratio: float
    part_affine_near_ratio: float


class RegistrationResult(NamedTuple):
    """(P,) `source` points of the questioned skeleton, and their positions on the original."""

    source: ComplexArray
    transformed: ComplexArray
    features: CopyFeatures


class Correspondences(NamedTuple):
    """Per source point: the nearest target's index, and Gaussian weights of the distance to it."""

    nearest: IndexArray
    inlier: FloatArray
    near: FloatArray


class Registration:
    """The state of one registration. `refine_*` update it, and `fit_*` return a fitted copy.

    Attributes:
        indices: (P,) indices of the source points in the questioned skeleton.
        source: (P,) source points.
        transformed: (P,) their current positions, relative to `target_centre`.
        directions: (P,) their tangents with doubled angles, because strokes are unsigned.
    """

    def __init__(self, questioned: Skeleton, original: Skeleton, matches: KeypointMatches) -> None:
        self._questioned = questioned
        self._original = original
        self._rotation = matches.rotation
        self.indices = questioned.sample_indices(SOURCE_POINT_COUNT)
        self.source = questioned.points[self.indices]
        self.target_centre = original.points.mean()
        self._target = original.points - self.target_centre
        points, tangents = matches.apply_affine(self.source, questioned.tangents[self.indices])
        self.transformed = (points - self.target_centre).astype(np.complex64)
        self.directions = (tangents / (np.abs(tangents) + 1e-9)).astype(np.complex64) ** 2
        exponents = -(np.abs(self.source[:, None] - self.source) ** 2) / 2
        self._get_kernel = cache(lambda sigma: np.exp(np.maximum(exponents / sigma**2, -20)))
        biases = -(np.abs(self._target) ** 2) / 2
        self._keys = _stack_rows(self._target, original.tangents**2, biases)

    def refine_by_descriptors(self) -> float:
        """Move the points towards nearby, similar descriptors, and return the mean similarity."""
        targets = self._original.sample_indices(TARGET_POINT_COUNT)
        identity, rotation = np.array([[1], [np.conj(self._rotation)]], np.complex64)
        all_similarities = (
            self._questioned.compute_descriptors(self.indices, rotation)
            @ self._original.compute_descriptors(targets, identity).T
        )
        keys = self._keys[:, targets]
        for bandwidth, tolerance in DESCRIPTOR_SCHEDULE_PX:
            proximities = self._build_queries(tolerance) * (0.3 / tolerance**2) @ keys
            nearest = (all_similarities + proximities).argmax(axis=1)
            similarities = all_similarities[np.arange(len(nearest)), nearest]
            offsets = self._target[targets[nearest]] - self.transformed
            weights = np.maximum(similarities, 0) ** 4 / (1 + np.abs(2 * offsets / tolerance) ** 2)
            displacement, total = self.smooth_fields(bandwidth, weights * offsets, weights)
            self.transformed = self.transformed + displacement / (total + 0.03)
        return float(similarities.mean())

    def refine_icp(self, bandwidth: float, tolerance: float) -> None:
        """Take one point-to-line ICP step, with a Gaussian-smoothed displacement field."""
        normals, residuals, weights = self._compute_residuals(tolerance)
        gradient, anisotropy, total = self.smooth_fields(
            bandwidth, weights * residuals * normals, weights * normals**2, weights
        )
        # The closed-form solution of each point's damped 2×2 normal equations.
        total = 1.04 * total.real + 0.2
        determinant = total**2 - np.abs(anisotropy) ** 2
        displacement = 2 * (total * gradient - anisotropy * gradient.conj()) / determinant
        self.transformed = self.transformed + displacement

    def fit_quadratic(self, weights: FloatArray) -> "Registration":
        """Fit one quadratic transform to all points, which models stretching and perspective."""
        centred = self.source - self.source.mean()
        x = centred.real / (centred.real.std() + 1)
        y = centred.imag / (centred.imag.std() + 1)
        basis = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
        return self._fit_basis(np.arange(len(x)), basis, weights, ICP_TOLERANCES_PX)

    def fit_affine(self, part: IndexArray, weights: FloatArray) -> "Registration":
        """Fit one affine transform to the points `part`, which models a pasted piece."""
        centred = (self.source[part] - self.source[part].mean()) / PART_RADIUS_PX
        basis = np.column_stack([np.ones(len(part), np.float32), centred.real, centred.imag])
        return self._fit_basis(part, basis, weights, ICP_TOLERANCES_PX[1:])

    def _fit_basis(
        self, part: IndexArray, basis: FloatArray, weights: FloatArray, tolerances: Sequence[float]
    ) -> "Registration":
        """Project the transform of `part` onto the columns of `basis`, and refine it by ICP."""
        fitted = copy.copy(self)
        count = basis.shape[1]
        weighted = basis.T * (weights[part] + 0.02)
        gram = weighted @ basis + 1e-4 * np.eye(count)
        coefficients = np.linalg.solve(gram, weighted @ self.transformed[part])
        fitted.transformed = basis @ coefficients.astype(np.complex64)
        fitted.directions = self.directions[part]
        for tolerance in tolerances:
            normals, residuals, weights = fitted._compute_residuals(tolerance)
            jacobian = np.hstack([basis * normals.real[:, None], basis * normals.imag[:, None]])
            hessian = (jacobian.T * weights) @ jacobian + 0.05 * np.eye(2 * count)
            step = np.linalg.solve(hessian, jacobian.T @ (weights * residuals))
            fitted.transformed += basis @ (step[:count] + 1j * step[count:]).astype(np.complex64)
        return fitted

    def find_correspondences(self) -> Correspondences:
        """Weight each point by its distance to the nearest stroke. 2 pixels along it are free."""
        nearest = (self._build_queries(1) @ self._keys).argmax(axis=1)
        tangents = self._original.tangents[nearest]
        offsets = (self._target[nearest] - self.transformed) * tangents.conj()
        squared = offsets.imag**2 + np.maximum(np.abs(offsets.real) - 2, 0) ** 2
        inlier = np.exp(-squared / INLIER_SIGMA_PX**2)
        return Correspondences(nearest, inlier, np.exp(-squared / NEAR_SIGMA_PX**2))

    def smooth_fields(self, bandwidth: float, *fields: np.ndarray) -> ComplexArray:
        """Return (F, P) Gaussian-weighted sums of F (P,) `fields` over the source points."""
        stacked = np.stack(fields, axis=1, dtype=np.complex64).view(np.float32)
        return (self._get_kernel(bandwidth) @ stacked).view(np.complex64).T

    def _compute_residuals(self, tolerance: float) -> tuple[ComplexArray, FloatArray, FloatArray]:
        """Return the nearest targets' normals, the point-to-line residuals and robust weights."""
        nearest = (self._build_queries(tolerance) @ self._keys).argmax(axis=1)
        normals = 1j * self._original.tangents[nearest]
        offsets = self._target[nearest] - self.transformed
        weights = np.exp(-(np.abs(offsets) ** 2) / (2 * tolerance**2 + 8))
        return normals, (offsets * normals.conj()).real, weights

    def _build_queries(self, tolerance: float) -> FloatArray:
        """Return (P, 5) queries for nearest-neighbour search by one matrix product.

        Up to a constant, `queries @ keys` is minus half the squared distance, plus a bonus for
        parallel strokes.
        """
        directions = self.directions * (tolerance**2 + 4) / 2
        return _stack_rows(self.transformed, directions, np.ones(len(directions))).T


def register_skeletons(
    questioned: Skeleton, original: Skeleton, matches: KeypointMatches
) -> RegistrationResult:
    """Register `questioned` to `original` by an affine fit, then by non-rigid ICP.

    Args:
        questioned: The skeleton that may be a copy.
        original: The skeleton that it may be a copy of.
        matches: Their keypoint matches, which give the initial transform.

    Returns:
        The final alignment, and features of the residuals at each stage.
    """
    registration = Registration(questioned, original, matches)
    initial = registration.transformed
    descriptor_similarity = registration.refine_by_descriptors()
    registration.refine_icp(COARSE_BANDWIDTH_PX, 3)
    non_rigid = registration.find_correspondences()
    quadratic_registration = registration.fit_quadratic(non_rigid.near)
    quadratic = quadratic_registration.find_correspondences()
    if quadratic.near.mean() >= non_rigid.near.mean():
        registration = quadratic_registration
    registration.refine_icp(COARSE_BANDWIDTH_PX, 2)
    coarse = registration.find_correspondences()
    registration.refine_icp(FINE_BANDWIDTH_PX, 1.5)
    nearest, inlier, near = registration.find_correspondences()
    part = _find_best_part(registration.source, inlier)
    affine = registration.fit_affine(part, near).find_correspondences()

    # The two signatures' pressures are the real and imaginary parts. Each field is high-passed.
    pressures = questioned.pressure[registration.indices] + 1j * original.pressure[nearest]
    angles = np.angle(registration.directions * original.tangents[nearest].conj() ** 2)
    fields = np.stack([pressures, registration.transformed - initial, angles])
    *sums, total = registration.smooth_fields(FINE_BANDWIDTH_PX, *(near * fields), near)
    fine_pressures, deformation, angles = fields - np.stack(sums) / (total + 1e-6)
    weights = (near + 0.2) / (near + 0.2).sum()
    features = CopyFeatures(
        keypoint_score=matches.score,
        descriptor_similarity=descriptor_similarity,
        quadratic_inlier_ratio=quadratic.inlier.mean(),
        coarse_inlier_ratio=coarse.inlier.mean(),
        inlier_ratio=inlier.mean(),
        strict_inlier_ratio=(inlier**5).mean(),
        near_ratio=near.mean(),
        direction_agreement=(near * np.exp(-((angles.real / 0.2) ** 2))).mean(),
        pressure_correlation=_compute_fisher_z(pressures - weights @ pressures, weights),
        fine_pressure_correlation=_compute_fisher_z(fine_pressures, weights),
        log_deformation=np.log(0.2 + weights @ np.abs(deformation)),
        part_coarse_inlier_ratio=coarse.inlier[part].mean(),
        part_inlier_ratio=inlier[part].mean(),
        part_strict_inlier_ratio=(inlier[part] ** 5).mean(),
        part_fine_pressure_correlation=_compute_fisher_z(fine_pressures[part], weights[part]),
        part_affine_inlier_ratio=affine.inlier.mean(),
        part_affine_strict_inlier_ratio=(affine.inlier**5).mean(),
        part_affine_near_ratio=affine.near.mean(),
    )
    transformed = registration.transformed + registration.target_centre
    return RegistrationResult(registration.source, transformed, features)


def _stack_rows(points: ComplexArray, directions: ComplexArray, biases: FloatArray) -> FloatArray:
    return np.array([points.real, points.imag, directions.real, directions.imag, biases], "float32")


def _compute_fisher_z(pairs: ComplexArray, weights: FloatArray) -> float:
    """Return Fisher's z of the weighted correlation between the real and imaginary parts."""
    x, y = pairs.real, pairs.imag
    norm = np.sqrt((weights @ x**2) * (weights @ y**2) + 1e-9)
    return np.arctanh(0.97 * (weights @ (x * y)) / norm)


def _find_best_part(points: ComplexArray, inlier: FloatArray) -> IndexArray:
    """Return the window along the principal axis of `points` that has the most inliers."""
    centred = points - points.mean()
    order = np.argsort((centred * np.exp(-0.5j * np.angle((centred**2).sum()))).real)
    count = max(1, round(PART_FRACTION * len(points)))
    start = np.convolve(inlier[order], np.ones(count), "valid").argmax()
    return order[start : start + count]
