"""The default matcher's runtime: FeatureExtractor, LocalFeatures, Matcher, ScoreModel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from sigmodels.imaging.framing import rotate_image
from sigmodels.inference.alignment import compute_polar_descriptor, propose_rotations
from sigmodels.inference.feature_types import AlignableFeatures, LocalFeatures
from sigmodels.inference.features import DESCRIPTOR_SIZE, FeatureExtractor, FeatureStore
from sigmodels.inference.matching import (
    MATCH_BATCH_SIZE,
    POSITION_UNITS,
    AlignedConstants,
    ScoreModel,
    build_match_vectors,
    compute_pair_costs,
    l2_normalize,
    scatter_to_grid,
)
from sigmodels.inference.onnx_encoder import OnnxEncoder
from sigmodels.inference.scorer import Scorer
from sigmodels.types import FloatArray, ImageArray

LINE_QUALITY_KEY = "head.fluency"


def apply_projection_head(descriptors: FloatArray, weights: Mapping[str, FloatArray]) -> FloatArray:
    """Run `ProjectionHead.forward` in NumPy, on descriptors of shape (..., channels)."""
    vectors = descriptors.reshape(-1, DESCRIPTOR_SIZE)
    for block in range(sum(name.endswith(".2.weight") for name in weights)):
        prefix = f"head.blocks.{block}"
        hidden = vectors @ weights[f"{prefix}.0.weight"].T + weights[f"{prefix}.0.bias"]
        vectors = vectors + np.maximum(hidden, 0) @ weights[f"{prefix}.2.weight"].T
    vectors = l2_normalize(vectors + vectors @ weights["head.linear.weight"].T)
    return vectors.reshape(descriptors.shape)


@dataclass(frozen=True)
class Matcher:
    """Aligns each pair of images by rotation and matches their descriptors.

    It has up to two branches: the whitened descriptors, and their projections by the trained head.
    """

    extractor: FeatureExtractor
    weights: Mapping[str, FloatArray]
    constants: AlignedConstants

    @property
    def branch_weights(self) -> dict[str, float]:
        """The weight in the score of each branch that has one."""
        weights = {"whitened": 1 - self.constants.head_share, "head": self.constants.head_share}
        return {branch: weight for branch, weight in weights.items() if weight}

    def match_pairs(
        self, references: AlignableFeatures, questioned: AlignableFeatures
    ) -> FloatArray:
        """Return the costs of every pair, at the proposed rotation whose total cost is lowest.

        Args:
            references: Features in float32.
            questioned: Features in float32.

        Returns:
            Shape (references, questioned, branches, cells + 1). See `compute_pair_costs`.
        """
        constants = self.constants
        branches = self._project_features(references)
        keys = np.stack([build_match_vectors(b, constants.stiffness, "key") for b in branches], 1)
        costs = self._compute_costs(keys, references.weights, questioned)
        rotations = propose_rotations(
            references.polar_descriptors,
            questioned.polar_descriptors,
            constants.least_turn_gain,
            constants.least_turn_fit,
        )
        for column, angles in enumerate(rotations.swapaxes(0, 1)):
            for degrees in np.unique(angles[angles > 0]):
                rows = np.flatnonzero((angles == degrees).any(axis=1))
                image, transform = rotate_image(questioned.images[column], degrees)
                rotated = self.extractor.extract_features(image).astype(np.float32)
                trial = self._compute_costs(keys[rows], references.weights[rows], rotated[None])
                trial = _resample_costs(
                    trial[:, 0], rotated, questioned[column], transform, image.shape
                )
                if degrees % 90:
                    trial *= 1 + constants.turn_toll
                best = costs[rows, column]
                is_better = trial.sum(axis=2, keepdims=True) < best.sum(axis=2, keepdims=True)
                costs[rows, column] = np.where(is_better, trial, best)
        return costs

    def _project_features(self, features: LocalFeatures) -> list[LocalFeatures]:
        """Return `features` as each branch sees them."""
        return [
            replace(features, descriptors=apply_projection_head(features.descriptors, self.weights))
            if branch == "head"
            else features
            for branch in self.branch_weights
        ]

    def _compute_costs(
        self, keys: FloatArray, key_weights: FloatArray, questioned: LocalFeatures
    ) -> FloatArray:
        """Match with no rotation. `keys` has shape (references, branches, cells, size)."""
        image_count, cell_count = questioned.weights.shape
        costs = np.empty((len(keys), image_count, keys.shape[1], cell_count + 1), np.float32)
        for start in range(0, image_count, MATCH_BATCH_SIZE):
            batch = slice(start, start + MATCH_BATCH_SIZE)
            for branch, features in enumerate(self._project_features(questioned[batch])):
                queries = build_match_vectors(features, self.constants.stiffness, "query")
                for row, weights in enumerate(key_weights):
                    costs[row, batch, branch] = compute_pair_costs(
                        keys[row, branch], weights, queries, features.weights
                    )
        return costs


class MatcherRuntime(Scorer):
    """The default scorer. It needs only NumPy and ONNX Runtime.

    Args:
        encoder: The frozen convolutional network.
        weights: The whitening arrays and, if `constants.head_share` is not 0, the head's weights.
        constants: The hyperparameters that the bundle records.
        feature_store: Shares extracted features with other matchers.
    """

    constants: AlignedConstants

    def __init__(
        self,
        encoder: OnnxEncoder,
        weights: Mapping[str, FloatArray],
        constants: AlignedConstants,
        feature_store: FeatureStore | None = None,
    ) -> None:
        self.constants = constants
        self.weights = weights
        self.extractor = FeatureExtractor(encoder, weights, constants, feature_store)
        self.matcher = Matcher(self.extractor, weights, constants)
        self.score_model = ScoreModel(constants)

    def encode(self, images: ImageArray) -> AlignableFeatures:
        """Extract the local features and the polar descriptor of each image, in float16."""
        polar = np.array([compute_polar_descriptor(image) for image in images], np.float16)
        return AlignableFeatures(
            **vars(self._extract_batch(images)), polar_descriptors=polar, images=images
        )

    def compute_mean_descriptors(self, images: ImageArray) -> FloatArray:
        """Return the ink-weighted mean descriptor of each image, of shape (images, channels)."""
        return self._extract_batch(images).compute_mean_descriptor()

    def compare(self, references: AlignableFeatures, questioned: AlignableFeatures) -> FloatArray:
        """Return the costs of every pair, of shape (references, questioned, branches, cells + 2).

        The last axis holds the output of `compute_pair_costs`, then the questioned image's deficit
        in line quality, which only the head's branch has.
        """
        references = references.astype(np.float32)
        questioned = questioned.astype(np.float32)
        costs = self.matcher.match_pairs(references, questioned)
        deficits = np.zeros((*costs.shape[:3], 1), np.float32)
        if self.constants.head_share:
            direction = self.weights[LINE_QUALITY_KEY]
            reference_quality = references.compute_mean_descriptor() @ direction
            questioned_quality = questioned.compute_mean_descriptor() @ direction
            deficits[:, :, -1, 0] = reference_quality[:, None] - questioned_quality
        return np.concatenate([costs, deficits], axis=-1)

    def pool(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Sum the weighted branch scores. Line quality above the references' adds nothing."""
        scores = []
        for branch, weight in enumerate(self.matcher.branch_weights.values()):
            score = self.score_model.pool_costs(
                costs[:, :, branch, :-1], reference_costs[:, :, branch, :-1]
            )
            scores.append(weight * (score - costs[:, :, branch, -1].mean(axis=0).clip(0)))
        return np.sum(scores, axis=0)

    def compute_distances(self, costs: FloatArray) -> FloatArray:
        """Return the mean of the forward and backward costs in the first branch."""
        return costs[:, :, 0, :-1].sum(axis=-1) / 2

    def compute_score_map(self, reference: ImageArray, questioned: ImageArray) -> FloatArray:
        """Return the score of each matched cell of `questioned`. Cells with no ink are NaN."""
        features = self.encode(np.stack([reference, questioned])).astype(np.float32)
        weights = features.weights[1]
        costs = self.matcher.match_pairs(features[:1], features[1:])[0, 0, :, :-1]
        cell_scores = self.score_model.score_cells(costs / weights.clip(1e-9))
        scores = list(self.matcher.branch_weights.values()) @ cell_scores
        scores[weights == 0] = np.nan
        return scatter_to_grid(scores, features.positions[1], questioned.shape)

    def _extract_batch(self, images: ImageArray) -> LocalFeatures:
        return LocalFeatures.from_rows([self.extractor.extract_features(image) for image in images])


def _resample_costs(
    costs: FloatArray,
    rotated: LocalFeatures,
    original: LocalFeatures,
    transform: FloatArray,
    image_shape: tuple[int, ...],
) -> FloatArray:
    """Move forward `costs` from the `rotated` cells to the `original` ones, keeping their sum."""
    has_ink = rotated.weights > 0
    if not has_ink.any():
        return costs
    center = (np.array(image_shape[::-1]) - 1) / 2
    unit_px = image_shape[0] / POSITION_UNITS
    points = (original.positions * unit_px + center) @ transform[:, :2].T + transform[:, 2]
    nearest = cdist(points, rotated.positions[has_ink] * unit_px + center).argmin(axis=1)
    forward = costs[..., nearest] / rotated.weights[has_ink][nearest] * original.weights
    forward *= (costs[..., :-1].sum(axis=-1) / forward.sum(axis=-1).clip(1e-9))[..., None]
    return np.concatenate([forward, costs[..., -1:]], axis=-1)
