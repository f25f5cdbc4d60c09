"""Descriptor matching between two skeletons' keypoints, with geometric verification."""

from typing import NamedTuple

import numpy as np

from sigmodels.imaging.skeleton import ComplexArray, Skeleton

MAX_MATCHES = 40
QUERY_STRIDE = 4
"""The stride at which the questioned signature's keypoints are subsampled."""


class KeypointMatches(NamedTuple):
    """M geometrically consistent keypoint correspondences.

    Attributes:
        source: (M,) points of the questioned skeleton.
        target: (M,) corresponding points of the original.
        rotation: The mean rotation from `source` to `target`, as a unit complex number.
        score: The similarity-weighted inlier ratio, from 0 to 1.
    """

    source: ComplexArray
    target: ComplexArray
    rotation: complex
    score: float

    def apply_affine(
        self, points: ComplexArray, tangents: ComplexArray
    ) -> tuple[ComplexArray, ComplexArray]:
        """Map `points` and `tangents` by the matches' robust (IRLS, Cauchy loss) affine fit."""

        def build_basis(positions: ComplexArray) -> ComplexArray:
            centred = (positions - self.source.mean()).astype(complex)
            return np.stack([centred, centred.conj(), np.ones_like(centred)], axis=1)

        basis = build_basis(self.source)
        weights = np.ones(len(self.source))
        ridge = np.diag([1, 500, 1e-6])
        for _ in range(3):
            weighted = basis.conj().T * weights
            affine = np.linalg.solve(weighted @ basis + ridge, weighted @ self.target)
            weights = 1 / (1 + np.abs((self.target - basis @ affine) / 10) ** 2)
        return build_basis(points) @ affine, affine[0] * tangents + affine[1] * tangents.conj()


def match_keypoints(questioned: Skeleton, original: Skeleton) -> KeypointMatches:
    """Match descriptors by nearest neighbour, and keep the largest consensus set.

    As in RANSAC, each of the `MAX_MATCHES` best matches proposes a rigid transform. The one with
    the most inliers wins.

    Args:
        questioned: The skeleton that may be a copy.
        original: The skeleton that it may be a copy of.

    Returns:
        The inliers, of which there is at least one.
    """
    source = questioned.keypoints.select_with_stride(QUERY_STRIDE)
    target = original.keypoints
    count = len(source.indices)
    all_similarities = source.get_bidirectional_descriptors() @ target.descriptors.T
    nearest = all_similarities.argmax(axis=1)
    similarities = all_similarities[np.arange(len(nearest)), nearest].reshape(2, count)
    sources = np.argsort(-similarities.max(axis=0))[:MAX_MATCHES]
    is_reversed = similarities[1, sources] > similarities[0, sources]
    targets = nearest[np.where(is_reversed, sources + count, sources)]
    rotations = target.orientations[targets] * source.orientations[sources].conj()
    rotations[is_reversed] *= -1

    source_offsets = source.positions[sources] - source.positions[sources, None]
    target_offsets = target.positions[targets] - target.positions[targets, None]
    residuals = np.abs(target_offsets - rotations[:, None] * source_offsets)
    consistent = residuals < 0.15 + 0.35 * np.abs(source_offsets)
    consistent &= (rotations * rotations[:, None].conj()).real > 0.7
    inliers = consistent[consistent.sum(axis=1).argmax()]
    return KeypointMatches(
        source=questioned.points[source.indices[sources[inliers]]],
        target=original.points[target.indices[targets[inliers]]],
        rotation=np.exp(1j * np.angle(rotations[inliers].sum())),
        score=float((similarities.max(axis=0)[sources[inliers]] ** 4).sum() / MAX_MATCHES),
    )
