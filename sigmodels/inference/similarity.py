"""Whether signatures are attempts at the same name, whoever wrote them.

Distances are the untrained matcher's: about 0.6 between two signatures of one writer, 0.73 to a
skilled forgery, and 0.84 to another writer's signature.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage

from sigmodels.inference.decision_rule import DecisionPolicy
from sigmodels.types import FloatArray, IndexArray

Similarity = Literal["attempt", "unsure", "impostor"]
SAME_WRITER_DISTANCE = 0.61
IMPOSTOR_DISTANCE = 0.86


class Clusters(NamedTuple):
    larger: IndexArray
    smaller: IndexArray


def estimate_distances(log10_ratios: FloatArray) -> FloatArray:
    """Approximate distances from pairwise ratios, for a verifier that computes none."""
    return 0.66 - 0.06 * np.nan_to_num(log10_ratios)


def classify_similarity(
    distances: FloatArray, reference_distances: FloatArray, policy: DecisionPolicy
) -> Similarity:
    """Classify a signature by its `distances` (R,) to references with distances (R, R)."""
    within = reference_distances[np.triu_indices(len(reference_distances), 1)]
    distance = _normalize_distance(float(np.median(distances)), within)
    if distance < policy.max_attempt_distance:
        return "attempt"
    return "unsure" if distance < policy.min_impostor_distance else "impostor"


def split_two_writers(distances: FloatArray, policy: DecisionPolicy) -> Clusters | None:
    """Cluster signatures by their `distances` (N, N). Return None if they are one writer's."""
    if len(distances) < 2 or not np.isfinite(distances).all():
        return None
    pairs = np.triu_indices(len(distances), 1)
    condensed = ((distances + distances.T) / 2)[pairs].astype(float)
    # Estimated distances can be negative, which SciPy rejects. A shift changes no cluster.
    tree = linkage(condensed - min(condensed.min(), 0), "average")
    labels = cut_tree(tree, 2)[:, 0].astype(bool)
    is_between = labels[pairs[0]] != labels[pairs[1]]
    distance = _normalize_distance(float(condensed[is_between].mean()), condensed[~is_between])
    if distance < policy.min_two_writer_distance:
        return None
    return Clusters(*sorted(map(np.flatnonzero, (~labels, labels)), key=len, reverse=True))


def _normalize_distance(distance: float, within_distances: FloatArray) -> float:
    """Scale `distance` so that the median of `within_distances` is 0 and an impostor's is 1."""
    typical = SAME_WRITER_DISTANCE
    if within_distances.size:
        typical = min(float(np.median(within_distances)), SAME_WRITER_DISTANCE + 0.05)
    return (distance - typical) / (IMPOSTOR_DISTANCE - typical)
