"""Finding the best candidate original for a signature, and classifying the pair as a copy."""

import functools
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from sigmodels.imaging.skeleton import Skeleton
from sigmodels.inference.copies.keypoint_matching import match_keypoints
from sigmodels.inference.copies.registration import (
    CopyFeatures,
    RegistrationResult,
    register_skeletons,
)
from sigmodels.types import BoolArray, FloatArray, FrozenModel

CopyKind = Literal["edited", "joined", "generated"]
FEATURE_NAMES = (*CopyFeatures._fields, "inlier_margin", "keypoint_margin")
"""A margin is how much better the best candidate fits than the median one does."""
DEFAULT_CANDIDATE_COUNT = 5
MAX_REGISTRATIONS = 5
MIN_RUNNER_UP_SCORE = 0.33
MIN_RUNNER_UP_RATIO = 0.6
DEFAULT_INLIER_MARGIN = 0.1
"""The value when fewer than three candidates are registered."""
MIN_FEATURE_VALUES = {"near_ratio": 0.45, "descriptor_similarity": 0.48}
"""Below these a pair is out of distribution: ICP can collapse an impostor onto a single stroke."""
STARTER_DETECTOR_PATH = resources.files(__package__) / "starter-detector.json"
"""Written by `benchmarks/fit_copy_detector.py`."""


class CopyCandidate(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def skeleton(self) -> Skeleton: ...


CandidateT = TypeVar("CandidateT", bound=CopyCandidate)


class CopyMatch(NamedTuple):
    """The candidate to which a questioned signature registers best.

    Attributes:
        original: That candidate.
        registration: The alignment to it.
        features: One value for each of `FEATURE_NAMES`.
        keypoint_scores: The keypoint matching score of every candidate.
        inlier_ratios: The inlier ratio of every candidate that was registered.
    """

    original: CopyCandidate
    registration: RegistrationResult
    features: FloatArray
    keypoint_scores: Sequence[float]
    inlier_ratios: Sequence[float]


class Duplicate(NamedTuple):
    """The sample `name` is a copy of the sample `original_name`."""

    name: str
    original_name: str


class PairCache:
    """Memoizes keypoint matching and registration by the identities of the two skeletons."""

    def __init__(self) -> None:
        match = functools.cache(match_keypoints)

        def register_pair(questioned: Skeleton, original: Skeleton) -> RegistrationResult:
            return register_skeletons(questioned, original, match(questioned, original))

        self.match_keypoints = match
        self.register_skeletons = functools.cache(register_pair)


def find_best_match(
    skeleton: Skeleton,
    candidates: Sequence[CopyCandidate],
    baseline: CopyMatch | None = None,
    cache: PairCache | None = None,
) -> CopyMatch:
    """Rank `candidates` by keypoint matching, register the best few, and return the closest.

    Args:
        skeleton: The questioned signature.
        candidates: At least one signature that it may be a copy of.
        baseline: Its match against other signatures of the signer, which the margins include.
        cache: Shares the work on each pair between calls.
    """
    cache = cache or PairCache()
    scores = [cache.match_keypoints(skeleton, other.skeleton).score for other in candidates]
    first, *runners_up = np.argsort(scores)[::-1][:MAX_REGISTRATIONS].tolist()
    # An edit changes the ranking only if a signer's signatures are all very similar.
    min_score = max(MIN_RUNNER_UP_SCORE, MIN_RUNNER_UP_RATIO * scores[first])
    shortlist = [first, *(index for index in runners_up if scores[index] > min_score)]
    results = [cache.register_skeletons(skeleton, candidates[i].skeleton) for i in shortlist]
    ratios = [(r.features.inlier_ratio + r.features.part_inlier_ratio) / 2 for r in results]
    rank = int(np.argmax(ratios))
    best = shortlist[rank]
    if baseline:
        scores += baseline.keypoint_scores
        ratios += baseline.inlier_ratios
    median_score = np.median([*scores[:best], *scores[best + 1 :]] or scores)
    margins = (
        min(ratios[rank] - np.median(ratios), 0.2) if len(ratios) > 2 else DEFAULT_INLIER_MARGIN,
        min(math.log((scores[best] + 1e-3) / (median_score + 1e-3)), 1),
    )
    features = np.append(results[rank].features, margins)
    return CopyMatch(candidates[best], results[rank], features, scores, ratios)


class LinearTest(FrozenModel):
    """A linear classifier for one kind of copy."""

    weights: tuple[float, ...]
    """One for each of `FEATURE_NAMES`."""
    threshold: float
    tail: float
    """The scale of the genuine scores' exponential tail."""

    def compute_margins(self, features: FloatArray, candidate_count: int) -> FloatArray:
        """Return score minus threshold, corrected for multiple comparisons. Positive is a copy."""
        # The candidates are correlated, so their effective number is taken as the square root.
        correction = self.tail * math.log(max(candidate_count / DEFAULT_CANDIDATE_COUNT, 1)) / 2
        margins = features @ self.weights - self.threshold - correction
        in_range = [
            features[..., FEATURE_NAMES.index(name)] > minimum
            for name, minimum in MIN_FEATURE_VALUES.items()
        ]
        return np.where(np.all(in_range, axis=0), margins, -np.inf)


class CopyDetector(FrozenModel):
    """One linear classifier for each kind of copy."""

    tests: Mapping[CopyKind, LinearTest]

    def detect_copies(
        self, features: FloatArray, candidate_count: int = DEFAULT_CANDIDATE_COUNT
    ) -> BoolArray:
        """Classify matches.

        Args:
            features: (..., F) values of `CopyMatch.features`.
            candidate_count: The number of signatures searched. More raise the thresholds.

        Returns:
            (...) whether any classifier takes the pair for a copy.
        """
        margins = [test.compute_margins(features, candidate_count) for test in self.tests.values()]
        return np.asarray(np.any(np.greater(margins, 0), axis=0))

    def deduplicate(
        self,
        samples: Sequence[CandidateT],
        existing: Sequence[CandidateT] = (),
        cache: PairCache | None = None,
    ) -> tuple[list[CandidateT], list[Duplicate]]:
        """Remove the samples that are edited copies of an earlier or an `existing` one.

        Returns:
            The remaining samples in order, and a record of each removed one.
        """
        unique: list[CandidateT] = []
        duplicates = []
        for sample in samples:
            earlier = [*existing, *unique]
            match = find_best_match(sample.skeleton, earlier, cache=cache) if earlier else None
            if match and self.tests["edited"].compute_margins(match.features, len(earlier)) > 0:
                duplicates.append(Duplicate(sample.name, match.original.name))
            else:
                unique.append(sample)
        return unique, duplicates


@functools.cache
def load_starter_detector() -> CopyDetector:
    """Load the detector fitted on synthetic writers, which also serves bundles that have none."""
    return CopyDetector.model_validate_json(STARTER_DETECTOR_PATH.read_bytes())
