"""Candidate retrieval from a signer's history by locality-sensitive hashing (LSH).

Each keypoint descriptor is hashed to the signs of random projections, read as 16-bit visual words.
A copy shares words with its original that are rare among the signer's other signatures.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sigmodels.imaging.skeleton import CHANNELS, Skeleton
from sigmodels.types import FloatArray, IndexArray

TABLE_COUNT = 6
WORD_BITS = 16
KEYPOINT_COUNT = 128
PRESSURE_WEIGHT = 0.15
SHORTLIST_SIZE = 16
RERANKING_EXPONENT = 12
"""A high power of the similarities, so that only the best keypoint matches count."""


def compute_fingerprint(skeleton: Skeleton) -> bytes:
    """Return the (KEYPOINT_COUNT, TABLE_COUNT) 16-bit words of `skeleton`, for storage."""
    descriptors = skeleton.keypoints.descriptors
    indices = np.linspace(0, len(descriptors) - 1, KEYPOINT_COUNT).astype(int)
    return _to_words(_project_descriptors(descriptors[indices])).tobytes()


def retrieve_top_k(skeleton: Skeleton, fingerprints: Sequence[bytes], count: int) -> IndexArray:
    """Shortlist by IDF-weighted shared words, and rerank by asymmetric Hamming similarity.

    Args:
        skeleton: The query.
        fingerprints: Results of `compute_fingerprint`.
        count: The maximum number of results.

    Returns:
        Indices into `fingerprints`: the best first, or all in order if there are at most `count`.
    """
    indices = np.arange(len(fingerprints))
    if len(indices) <= count:
        return indices
    words = np.frombuffer(b"".join(fingerprints), "<u2").reshape(-1, KEYPOINT_COUNT, TABLE_COUNT)
    query = _project_descriptors(skeleton.keypoints.get_bidirectional_descriptors())
    if len(indices) > SHORTLIST_SIZE:
        scores = _score_shared_words(_to_words(query), words)
        indices = np.argsort(-scores, kind="stable")[:SHORTLIST_SIZE]
    scores = _score_bit_agreement(query[::2], words[indices])
    return indices[np.argsort(-scores, kind="stable")[:count]]


@cache
def _get_hyperplanes(dimension: int) -> FloatArray:
    # Stored fingerprints need these values. Unlike `default_rng`, `RandomState` guarantees them.
    rng = np.random.RandomState(0)
    hyperplanes = rng.standard_normal((dimension, TABLE_COUNT * WORD_BITS)).astype(np.float32)
    hyperplanes[CHANNELS - 1 :: CHANNELS] *= PRESSURE_WEIGHT
    return hyperplanes


def _project_descriptors(descriptors: FloatArray) -> FloatArray:
    return descriptors @ _get_hyperplanes(descriptors.shape[1])


def _to_words(projections: FloatArray) -> np.ndarray:
    return np.packbits(projections > 0, axis=1).view("<u2")


def _score_shared_words(query_words: np.ndarray, stored_words: np.ndarray) -> FloatArray:
    """Return each stored signature's sum of squared IDF over the words that the query has too."""
    scores = np.zeros(len(stored_words))
    for table in range(TABLE_COUNT):
        in_query = np.zeros(1 << WORD_BITS, bool)
        in_query[query_words[:, table]] = True
        words = stored_words[..., table].ravel()
        shared = np.flatnonzero(in_query.take(words))
        frequency = np.bincount(words[shared])[words[shared]]
        idf = np.log((len(scores) + 1) / frequency).clip(0)
        scores += np.bincount(shared // KEYPOINT_COUNT, idf**2, len(scores))
    return scores


def _score_bit_agreement(projections: FloatArray, stored_words: np.ndarray) -> FloatArray:
    """Return how well each signature's bits agree in sign with their nearest query keypoints."""
    bits = np.unpackbits(stored_words.view(np.uint8)).reshape(-1, TABLE_COUNT * WORD_BITS)
    normalized = projections / (np.abs(projections).sum(axis=1, keepdims=True) + 1e-9)
    similarities = (normalized @ (2 * bits.T.astype(np.float32) - 1)).max(axis=0)
    return (similarities.reshape(len(stored_words), -1) ** RERANKING_EXPONENT).mean(axis=1)
