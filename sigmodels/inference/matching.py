"""Nearest-neighbor descriptor matching, and the model that pools its costs into a score."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.types import FloatArray, FrozenModel, ImageArray

CELL_PX = 8
POSITION_UNITS = 12
"""Position units per image height."""
MATCH_BATCH_SIZE = 4
"""Query images per matrix product, chosen so that the product fits in the CPU cache."""


class MatchingConstants(FrozenModel):
    """Hyperparameters between the encoder and the score. The field names are bundle keys."""

    cells: int
    stiffness: float
    """The spatial weight: the cost per unit of squared distance between two matched cells."""
    ink_gain: float
    """Scales an image to about the contrast that the ImageNet weights expect."""
    typical_distance: float
    least_distance: float = 1e-3
    nearest_power: int = 3
    composite_share: float = 0.6
    prior_references: float = 1.5
    spread_power: float = 0.85


class AlignedConstants(MatchingConstants):
    """The constants of the default matcher."""

    method: Literal["aligned"] = "aligned"
    ink_gain: float = 16
    typical_distance: float = 0.56
    ink_power: float = 0.5
    """The exponent that converts a cell's ink to its weight."""
    least_turn_gain: float = 0.12
    least_turn_fit: float = 0.5
    turn_toll: float = 0.02
    """The relative cost penalty for a rotation that is not a multiple of 90 degrees."""
    head_share: float = 0
    """The weight of the projection head's score. The untrained score has the remainder."""


class TwoViewConstants(MatchingConstants):
    """Format 1 bundles store no constants and get these defaults, which must never change."""

    method: Literal["two_views"] = "two_views"
    ink_gain: float = 4
    typical_distance: float = 0.2
    orienting_cells: int = 64


def l2_normalize(vectors: FloatArray) -> FloatArray:
    """Scale the vectors along the last axis to unit length."""
    return vectors / np.sqrt(np.einsum("...f,...f->...", vectors, vectors)).clip(1e-12)[..., None]


def select_ink_cells(image: ImageArray, feature_map: FloatArray, cell_count: int) -> LocalFeatures:
    """Select the `cell_count` grid cells with the most ink.

    Args:
        image: Shape (height, width), with ink as high values.
        feature_map: Shape (channels, height / CELL_PX, width / CELL_PX).
        cell_count: The maximum number of cells.

    Returns:
        The float32 features of one image, weighted by ink.
    """
    channels, rows, columns = feature_map.shape
    bands = image.reshape(rows, CELL_PX, -1).sum(axis=1, dtype=np.int32)
    ink = bands.reshape(-1, CELL_PX).sum(axis=1)
    cells = np.argsort(-ink, kind="stable")[:cell_count]
    offsets = np.stack([cells % columns - (columns - 1) / 2, cells // columns - (rows - 1) / 2], -1)
    return LocalFeatures(
        positions=(offsets * POSITION_UNITS / rows).astype(np.float32),
        descriptors=l2_normalize(feature_map.reshape(channels, -1).T[cells]),
        weights=(ink[cells] / max(ink[cells].sum(), 1)).astype(np.float32),
    )


def scatter_to_grid(
    values: FloatArray, positions: FloatArray, image_shape: tuple[int, ...]
) -> FloatArray:
    """Write `values` at their `positions` on the cell grid of an image. Other cells are NaN."""
    rows, columns = (side // CELL_PX for side in image_shape)
    center = np.array([columns - 1, rows - 1]) / 2
    x, y = np.rint(positions * rows / POSITION_UNITS + center).astype(int).T
    grid = np.full((rows, columns), np.nan, np.float32)
    grid[y, x] = values
    return grid


def build_match_vectors(
    features: LocalFeatures, spatial_weight: float, role: Literal["key", "query"]
) -> FloatArray:
    """Embed cells so that one matrix product gives the similarity of every pair.

    The dot product of a key and a query is the cosine of their descriptors minus `spatial_weight`
    times the squared distance between their positions.

    Returns:
        Shape (..., cells, channels + 4).
    """
    penalty = -spatial_weight * np.square(features.positions).sum(axis=-1, keepdims=True)
    ones = np.ones_like(penalty)
    scaled_positions = (2 * spatial_weight) ** 0.5 * features.positions
    offsets = (ones, penalty) if role == "key" else (penalty, ones)
    return np.concatenate([features.descriptors, scaled_positions, *offsets], axis=-1)


def compute_match_costs(keys: FloatArray, queries: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Match every cell to its nearest neighbor in the other image.

    Args:
        keys: The match vectors of one image, of shape (key_cells, size).
        queries: Those of several images, of shape (images, query_cells, size).

    Returns:
        The forward costs (images, query_cells) and the backward costs (images, key_cells).
    """
    similarity = (queries.reshape(-1, queries.shape[-1]) @ keys.T).reshape(*queries.shape[:2], -1)
    # Along the last axis, argmax and a gather are several times faster than max.
    best = np.take_along_axis(similarity, similarity.argmax(axis=2)[..., None], axis=2)[..., 0]
    return 1 - best, 1 - similarity.max(axis=1)


def compute_pair_costs(
    keys: FloatArray, key_weights: FloatArray, queries: FloatArray, query_weights: FloatArray
) -> FloatArray:
    """Return the weighted match costs between one image and several others.

    Returns:
        Shape (images, query_cells + 1): each weighted forward cost, then the total backward cost.
    """
    costs = np.empty((len(queries), queries.shape[1] + 1), np.float32)
    for start in range(0, len(queries), MATCH_BATCH_SIZE):
        batch = slice(start, start + MATCH_BATCH_SIZE)
        forward, backward = compute_match_costs(keys, queries[batch])
        costs[batch, :-1] = forward * query_weights[batch]
        costs[batch, -1] = backward @ key_weights
    return costs


def compute_soft_minimum(distances: FloatArray, sample_count: int) -> FloatArray:
    """Return the expected minimum of `sample_count` draws along axis 0 of `distances`."""
    survival = np.linspace(1, 0, len(distances) + 1, dtype=np.float32) ** sample_count
    return np.tensordot(-np.diff(survival), np.sort(distances, axis=0), axes=1)


@dataclass(frozen=True)
class ScoreModel:
    """Converts match costs to a score: the negative log distance, normalized per writer."""

    constants: MatchingConstants

    def pool_costs(self, costs: FloatArray, reference_costs: FloatArray) -> FloatArray:
        """Score questioned images, relative to the distance between the writer's references.

        Args:
            costs: Shape (references, questioned, cells + 1), from `compute_pair_costs`.
            reference_costs: Shape (references, references, cells + 1).

        Returns:
            Shape (questioned,). A higher score means more likely genuine.
        """
        count = len(costs)
        spread = math.log(self.constants.typical_distance)
        if count > 1:
            off_diagonal = reference_costs.swapaxes(0, 1)[~np.eye(count, dtype=bool)]
            leave_one_out = off_diagonal.reshape(count, count - 1, -1).swapaxes(0, 1)
            measured = float(self._compute_log_distance(leave_one_out).mean())
            prior_count = self.constants.prior_references
            spread += (measured - spread) * (count - 1) / (count - 1 + prior_count)
        return self.constants.spread_power * spread - self._compute_log_distance(costs)

    def score_cells(self, cell_costs: FloatArray) -> FloatArray:
        """Return the one-reference score of an image in which every cell had the given cost."""
        spread = self.constants.spread_power * math.log(self.constants.typical_distance)
        return spread - np.log(cell_costs.clip(self.constants.least_distance))

    def _compute_log_distance(self, costs: FloatArray) -> FloatArray:
        """Interpolate between the soft minimum over whole references and the one per cell."""
        forward = costs[..., :-1]
        sample_count = self.constants.nearest_power
        whole = compute_soft_minimum((forward.sum(axis=-1) + costs[..., -1]) / 2, sample_count)
        composite = compute_soft_minimum(forward, sample_count).sum(axis=-1)
        log_whole = np.log(whole.clip(self.constants.least_distance))
        log_composite = np.log(composite.clip(self.constants.least_distance))
        return log_whole + self.constants.composite_share * (log_composite - log_whole)
