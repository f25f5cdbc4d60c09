"""Between-writer and within-writer score statistics, which can be merged across data sets."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.types import FrozenModel

MAX_COUNT = 10**9
MAX_SCORE = 1e6


class ScoreStatistics(FrozenModel):
    """The moments of one kind of score, with equal weight on each writer."""

    writers: int = Field(gt=0, le=MAX_COUNT)
    signatures: int = Field(gt=0, le=MAX_COUNT)
    mean: float = Field(ge=-MAX_SCORE, le=MAX_SCORE)
    between: float = Field(ge=0, le=MAX_SCORE**2)
    """The variance of the writers' means."""
    within: float = Field(ge=0, le=MAX_SCORE**2)
    """The mean of the writers' variances."""

    @property
    def variance(self) -> float:
        return self.between + self.within

    @classmethod
    def from_trials(cls, trials: Scores) -> "ScoreStatistics":
        by_writer = trials.groupby("writer")["score"]
        return cls(
            writers=by_writer.ngroups,
            signatures=trials["row"].nunique(),
            mean=by_writer.mean().mean(),
            between=by_writer.mean().var(ddof=0),
            within=by_writer.var(ddof=0).mean(),
        )

    @classmethod
    def from_parts(cls, parts: Sequence["ScoreStatistics"]) -> "ScoreStatistics":
        """Merge the statistics of disjoint sets of writers."""
        weights = [part.writers for part in parts]
        mean = np.average([part.mean for part in parts], weights=weights)
        second_moments = [part.between + (part.mean - mean) ** 2 for part in parts]
        return cls(
            writers=sum(weights),
            signatures=sum(part.signatures for part in parts),
            mean=mean,
            between=np.average(second_moments, weights=weights),
            within=np.average([part.within for part in parts], weights=weights),
        )


StatisticsByTrial = dict[tuple[int, str], ScoreStatistics]
"""Keyed by the number of references and the kind of trial."""


def compute_score_statistics(scores: Scores) -> StatisticsByTrial:
    return {
        (int(rows["references"].iloc[0]), rows["kind"].iloc[0]): ScoreStatistics.from_trials(rows)
        for _, rows in scores.groupby(["references", "kind"])
    }
