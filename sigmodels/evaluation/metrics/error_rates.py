"""A model's error rates, for each number of references and kind of forgery."""

import numpy as np
import pandas as pd

from sigmodels.evaluation.calibration.fit import calibrate_scores
from sigmodels.evaluation.metrics.curves import compute_det_curve
from sigmodels.evaluation.metrics.intervals import Bootstrap
from sigmodels.evaluation.metrics.trials import (
    FORGERIES,
    Forgeries,
    Scores,
    get_used_reference_counts,
)
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.measurements import Estimate, MeasuredRates
from sigmodels.inference.policy import decide_signature
from sigmodels.types import FrozenModel

DET_POINTS = 120
HEADLINE_REFERENCES = 5
RATE_TITLES = {
    "eer_percent": "Equal error rate, %",
    "false_accept_percent": "Forgeries accepted, %",
    "forgery_review_percent": "Forgeries to review, %",
    "false_reject_percent": "Genuine refused, %",
    "review_percent": "Genuine to review, %",
}


class ErrorRates(FrozenModel):
    eer_percent: Estimate
    false_accept_percent: Estimate
    false_reject_percent: Estimate
    review_percent: Estimate
    """The percentage of genuine signatures that go to review."""
    forgery_review_percent: Estimate
    cllr: Estimate
    det: tuple[tuple[float, float], ...]
    """The DET curve, as pairs of false-accept and false-reject fractions."""


class Performance(FrozenModel):
    references: int
    writers: int
    rates: dict[Forgeries, ErrorRates]
    """A kind of forgery with no trials is absent."""

    @property
    def primary_rates(self) -> ErrorRates:
        """The rates against skilled forgeries, or against random ones if there are none."""
        return self.rates.get("skilled") or self.rates["random"]

    def to_measured_rates(self) -> MeasuredRates:
        return MeasuredRates(
            references=self.references,
            writers=self.writers,
            forgeries="skilled" if "skilled" in self.rates else "random",
            eer=self.primary_rates.eer_percent,
            false_accept=self.primary_rates.false_accept_percent,
            false_reject=self.primary_rates.false_reject_percent,
            review=self.primary_rates.review_percent,
        )


def decide_trials(scores: Scores, rule: DecisionRule) -> Scores:
    """Apply the decision policy to each trial, with its `flags` if the table has that column.

    Returns:
        The table with log10 likelihood ratios as `score`, and the columns `accepted`, `rejected`.
    """
    trials = calibrate_scores(scores, rule.calibration)
    ratios = trials["score"].to_numpy()
    counts = get_used_reference_counts(trials)
    flags = trials["flags"].to_numpy() if "flags" in trials else np.full(len(trials), frozenset())
    # The policy runs once for each group of trials that no threshold, count or flag separates.
    limits = [limit for entry in rule.thresholds for limit in (entry.accept, entry.reject)]
    edges = np.unique([-np.inf, *(limit for limit in limits if limit is not None), np.inf])
    intervals = edges.searchsorted(ratios, "left") + edges.searchsorted(ratios, "right")
    keys = (pd.factorize(flags)[0] * (counts.max(initial=0) + 1) + counts) * (2 * len(edges) + 1)
    _, firsts, groups = np.unique(keys + intervals, return_index=True, return_inverse=True)
    verdicts = np.array(
        [decide_signature(ratios[i], counts[i], flags[i], rule) for i in firsts], str
    )
    return trials.assign(
        accepted=(verdicts == "genuine")[groups], rejected=(verdicts == "forged")[groups]
    )


def measure_performance(decisions: Scores) -> tuple[Performance, ...]:
    """Return the rates of the output of `decide_trials`, for each number of references."""
    return tuple(
        Performance(
            references=trials["references"].iloc[0],
            writers=trials["writer"].nunique(),
            rates={
                kind: _estimate_rates(trials[trials["kind"].isin(["genuine", kind])], kind)
                for kind in FORGERIES
                if (trials["kind"] == kind).any()
            },
        )
        for _, trials in decisions.groupby("references")
    )


def _estimate_rates(decisions: Scores, forgeries: Forgeries) -> ErrorRates:
    trials = Bootstrap(decisions, forgeries)
    accepted = decisions["accepted"].to_numpy()
    rejected = decisions["rejected"].to_numpy()
    curves = compute_det_curve(trials.scores[trials.genuine], trials.scores[trials.forged])
    indices = np.unique(np.linspace(0, len(curves[0]) - 1, DET_POINTS).astype(int))
    return ErrorRates(
        eer_percent=trials.estimate_eer_percent(),
        false_accept_percent=trials.estimate_percent(accepted, trials.forged),
        false_reject_percent=trials.estimate_percent(rejected, trials.genuine),
        review_percent=trials.estimate_percent(~accepted & ~rejected, trials.genuine),
        forgery_review_percent=trials.estimate_percent(~accepted & ~rejected, trials.forged),
        cllr=trials.estimate_cllr(),
        det=np.stack(curves, axis=1)[indices].round(5).tolist(),
    )
