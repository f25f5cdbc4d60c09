"""Fitting the likelihood ratio and the two thresholds to trial scores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from scipy.stats import t as student

from sigmodels.evaluation.calibration.score_statistics import (
    ScoreStatistics,
    StatisticsByTrial,
    compute_score_statistics,
)
from sigmodels.evaluation.metrics.trials import (
    Scores,
    get_hardest_forgery_kind,
    get_used_reference_counts,
)
from sigmodels.inference.decision_rule import Calibration, DecisionRule, Population, Thresholds
from sigmodels.types import FloatArray, FrozenModel

MIN_WRITERS_PER_THRESHOLD = 3
SUFFICIENT_REFERENCES = 5
DEFAULT_LIMIT_PERCENT = 2
DEFAULT_POPULATION_SHIFT = 1.3


class LimitsConfig(FrozenModel):
    false_accept_percent: float | None = Field(None, gt=0, lt=50)
    """The percentage of skilled forgeries that may be accepted. By default, the limit that the
    champion was calibrated to, or else 2."""
    false_reject_percent: float | None = Field(None, gt=0, lt=50)
    """The percentage of genuine signatures that may be refused. By default, the limit that the
    champion was calibrated to, or else 2."""
    confidence: float = Field(0.8, ge=0.5, lt=1)
    """The probability that a threshold keeps its limit, given the number of writers."""
    population_shift: float | None = Field(None, ge=0)
    """How much easier other people may be to forge, in between-writer standard deviations. It
    applies in full to one reference and falls to 0 at five. By default 0 under a calibrated
    champion, or else 1.3."""
    own_population: bool = False
    """Whether the run's writers and forgers represent those whom the model will serve.

    If so, they alone set the thresholds. Otherwise these are never looser than the starter's.
    """

    @property
    def max_false_accept(self) -> float:
        return self.false_accept_percent or DEFAULT_LIMIT_PERCENT

    @property
    def max_false_reject(self) -> float:
        return self.false_reject_percent or DEFAULT_LIMIT_PERCENT

    @property
    def effective_shift(self) -> float:
        if self.own_population:
            return 0
        return DEFAULT_POPULATION_SHIFT if self.population_shift is None else self.population_shift

    def with_population(self, population: Population | None) -> "LimitsConfig":
        """Fill the unset fields from what `inkproof calibrate` stored in the champion."""
        if not population:
            return self
        fields = {
            "false_accept_percent": self.false_accept_percent or population.false_accept_percent,
            "false_reject_percent": self.false_reject_percent or population.false_reject_percent,
            "population_shift": self.population_shift or 0,
        }
        return self.model_copy(update=fields)


def fit_rule(scores: Scores, limits: LimitsConfig) -> DecisionRule:
    """Fit the calibration and the thresholds to the same trials."""
    return fit_thresholds(fit_calibration(scores), compute_score_statistics(scores), limits)


def fit_thresholds(
    calibration: Calibration, statistics: StatisticsByTrial, limits: LimitsConfig
) -> DecisionRule:
    """Fit thresholds for each reference count. One with too few trials inherits the previous."""

    def fit_threshold(
        count: int, kind: str, sign: int, percent: float, shift: float, fallback: float | None
    ) -> float | None:
        scores = statistics.get((count, kind))
        if not scores or not _can_support_limit(scores, percent):
            return fallback
        score = scores.mean + sign * _compute_tail_offset(scores, percent, limits.confidence, shift)
        ratio = float(calibration.compute_log10_ratios(np.array(score), count))
        # No verdict may contradict the ratio's sign, however well these writers separate.
        return ratio if sign * ratio > 0 else 0

    thresholds = []
    accept: float | None = None
    reject: float | None = None
    for count in sorted({count for count, _ in statistics}):
        scarcity = max(0, (SUFFICIENT_REFERENCES - count) / (SUFFICIENT_REFERENCES - 1))
        shift = scarcity * limits.effective_shift
        # Random forgeries do not predict how many skilled ones pass, so they set no threshold.
        accept = fit_threshold(count, "skilled", 1, limits.max_false_accept, shift, accept)
        reject = fit_threshold(count, "genuine", -1, limits.max_false_reject, 0, reject)
        thresholds.append(Thresholds(references=count, accept=accept, reject=reject))
    return DecisionRule(calibration=calibration, thresholds=tuple(thresholds))


def calibrate_scores(scores: Scores, calibration: Calibration) -> Scores:
    """Return the same trials with log10 likelihood ratios in the column `score`."""
    ratios = scores["score"].to_numpy(copy=True)
    counts = get_used_reference_counts(scores)
    for count in np.unique(counts):
        ratios[counts == count] = calibration.compute_log10_ratios(ratios[counts == count], count)
    return scores.assign(score=ratios)


def fit_calibration(scores: Scores) -> Calibration:
    """Fit the mapping from scores to log10 likelihood ratios."""
    signature_counts = scores.groupby("kind")["row"].nunique()
    return fit_weighted_calibration(scores.assign(trials=1), signature_counts.to_dict())


def fit_weighted_calibration(scores: Scores, signature_counts: Mapping[Any, int]) -> Calibration:
    """Fit a logistic regression at even prior odds, with equal weight on each reference count.

    Args:
        scores: Trials with a further column `trials`, the number that each row stands for.
        signature_counts: The number of distinct questioned signatures of each kind.
    """
    forgeries = get_hardest_forgery_kind(scores)
    counts = scores["references"][scores["kind"] == forgeries].unique()
    trials = scores[scores["kind"].isin(["genuine", forgeries]) & scores["references"].isin(counts)]
    totals = trials.groupby(["references", "kind"])["trials"].transform("sum")
    weights = (trials["trials"] / totals).to_numpy()
    # Platt's soft targets keep the slope finite if the classes are separable.
    genuine_count = signature_counts["genuine"]
    forged_count = signature_counts[forgeries]
    genuine_target = (genuine_count + 1) / (genuine_count + 2)
    targets = np.where(trials["kind"] == "genuine", genuine_target, 1 / (forged_count + 2))

    raw_scores = trials["score"].to_numpy()
    mean = raw_scores.mean()
    deviation = raw_scores.std() or 1.0
    max_references = int(trials["references"].max())
    # Each line is parameterised by its values at max_references and at 1, so that bounds on the
    # parameters keep the slope positive.
    min_root = max_references**-0.5
    position = (trials["references"].to_numpy() ** -0.5 - min_root) / (1 - min_root or 1)
    basis = np.stack([1 - position, position], axis=1)
    design = np.hstack([basis * ((raw_scores - mean) / deviation)[:, None], basis])

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        logits = design @ parameters
        losses = np.logaddexp(0, logits) - targets * logits
        return weights @ losses, design.T @ (weights * (expit(logits) - targets))

    def to_line(at_max: float, at_one: float) -> tuple[float, float]:
        rate = (at_one - at_max) / (1 - min_root) if max_references > 1 else 0.0
        return at_max - rate * min_root, rate

    bounds = [(1e-3, None)] * 2 + [(None, None)] * 2
    solution = minimize(compute_loss, [1, 1, 0, 0], jac=True, bounds=bounds, tol=1e-12)
    parameters = solution.x / math.log(10)
    slopes = parameters[:2] / deviation
    return Calibration(
        slope=to_line(*slopes),
        offset=to_line(*(parameters[2:] - slopes * mean)),
        most_references=max_references,
        ratio_bounds=(-math.log10(genuine_count + 1), math.log10(forged_count + 1)),
        forgeries=forgeries,
    )


def _can_support_limit(scores: ScoreStatistics, percent: float) -> bool:
    return scores.writers >= MIN_WRITERS_PER_THRESHOLD and scores.signatures * percent >= 100


def _compute_tail_offset(
    scores: ScoreStatistics, percent: float, confidence: float, shift: float
) -> float:
    """Return the distance from the mean beyond which `percent` of new writers' scores will lie.

    Scores are modelled as normal about each writer's mean, and the means as normal too. With a
    dozen writers that is far more stable than an empirical percentile.
    """
    count = scores.writers
    between = scores.between * count / (count - 1)
    variance = between + scores.within
    z_score = norm.isf(percent / 100)
    # The standard error of mean + z_score × √variance, by the delta method.
    error = (between / count + (z_score * between) ** 2 / (2 * (count - 1) * variance or 1)) ** 0.5
    margin = student.ppf(confidence, count - 1) * error + shift * between**0.5
    return float(z_score * variance**0.5 + margin)
