"""The read-only runtime of format 1 bundles and of stored `stroke_matcher` bundles."""

from itertools import product

import numpy as np

from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.inference.matching import (
    ScoreModel,
    TwoViewConstants,
    build_match_vectors,
    compute_match_costs,
    compute_pair_costs,
    scatter_to_grid,
    select_ink_cells,
)
from sigmodels.inference.onnx_encoder import OnnxEncoder
from sigmodels.inference.scorer import Scorer
from sigmodels.types import BoolArray, FloatArray, ImageArray


class TwoViewRuntime(Scorer):
    """Matches two views of each image, upright and rotated by 180 degrees, and averages them."""

    constants: TwoViewConstants

    def __init__(self, encoder: OnnxEncoder, constants: TwoViewConstants) -> None:
        self.constants = constants
        self._encoder = encoder
        self._score_model = ScoreModel(constants)

    def encode(self, images: ImageArray) -> LocalFeatures:
        """Return features whose arrays have shape (images, 2, cells, ...)."""
        return LocalFeatures.from_rows([self._encode_views(image) for image in images])

    def compare(self, references: LocalFeatures, questioned: LocalFeatures) -> FloatArray:
        """Return the forward costs of both views' cells, then the backward cost, for every pair."""
        references = references.astype(np.float32)
        questioned = questioned.astype(np.float32)
        queries = build_match_vectors(questioned, self.constants.stiffness, "query")
        costs = np.empty((len(references), len(questioned), 2, queries.shape[2] + 1), np.float32)
        all_keys = build_match_vectors(references, self.constants.stiffness, "key")
        for row, keys in enumerate(all_keys):
            is_inverted = self._detect_inversion(keys, queries[:, 0])
            for inverted, view in product((0, 1), repeat=2):
                columns = np.flatnonzero(is_inverted == inverted)
                costs[row, columns, view] = compute_pair_costs(
                    keys[view ^ inverted],
                    references.weights[row, view ^ inverted],
                    queries[columns, view],
                    questioned.weights[columns, view],
                )
        forward = costs[..., :-1].reshape(*costs.shape[:2], -1)
        return np.concatenate([forward, costs[..., -1].sum(axis=2, keepdims=True)], axis=2) / 2

    def pool(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Pool the costs over the references."""
        return self._score_model.pool_costs(costs, reference_costs)

    def compute_score_map(self, reference: ImageArray, questioned: ImageArray) -> FloatArray:
        """Return the score of each matched cell in the upright view of `questioned`."""
        upright = self._encode_views(questioned)[:1]
        keys = build_match_vectors(self._encode_views(reference), self.constants.stiffness, "key")
        queries = build_match_vectors(upright, self.constants.stiffness, "query")
        (is_inverted,) = self._detect_inversion(keys, queries)
        (forward,), _ = compute_match_costs(keys[int(is_inverted)], queries)
        scores = self._score_model.score_cells(forward)
        return scatter_to_grid(scores, upright.positions[0], questioned.shape)

    def _encode_views(self, image: ImageArray) -> LocalFeatures:
        views = np.stack([image, image[::-1, ::-1]])
        scale = np.float32(self.constants.ink_gain / 255)
        feature_maps = self._encoder.compute_feature_maps(views[:, None] * scale)
        pairs = zip(views, feature_maps, strict=True)
        return LocalFeatures.from_rows(
            [select_ink_cells(*pair, self.constants.cells) for pair in pairs]
        )

    def _detect_inversion(self, keys: FloatArray, queries: FloatArray) -> BoolArray:
        """Return whether each query's first cells match the rotated view of `keys` better."""
        probes = queries[:, : self.constants.orienting_cells]
        upright, inverted = (compute_match_costs(view, probes)[0].sum(axis=1) for view in keys)
        return inverted < upright
