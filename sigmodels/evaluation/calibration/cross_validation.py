"""Thresholds for a user's own writers, cross-validated over writers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from sigmodels.errors import CheckFailedError
from sigmodels.evaluation.calibration.fit import LimitsConfig, fit_calibration, fit_thresholds
from sigmodels.evaluation.calibration.score_statistics import compute_score_statistics
from sigmodels.evaluation.metrics.error_rates import decide_trials
from sigmodels.evaluation.metrics.trials import Scores, get_used_reference_counts
from sigmodels.inference.decision_rule import DecisionRule, Thresholds
from sigmodels.seeds import derive_seed

FOLDS = 5
MIN_WRITERS = 8
RECOMMENDED_WRITERS = 30
MIN_EXPECTED_ERRORS = 1.5
"""A limit needs enough signatures for this many errors to be expected at that rate."""
Margins = Mapping[tuple[int, str], float]
"""Log10 ratios, by the `references` of a thresholds entry and by "accept" or "reject"."""


class CrossValidation:
    """Decides each writer's trials with a rule that was fitted to the writers of other folds."""

    def __init__(self, scores: Scores) -> None:
        has_forgeries = (scores["kind"] == "skilled").groupby(scores["writer"].to_numpy()).any()
        writers = sorted(has_forgeries.index, key=lambda w: (has_forgeries[w], derive_seed(w)))
        folds = scores["writer"].map({writer: i % FOLDS for i, writer in enumerate(writers)})
        self._held_out = [trials for _, trials in scores.groupby(folds.to_numpy())]
        training_sets = [scores[folds != fold] for fold in sorted(set(folds))]
        self._fits = [
            (fit_calibration(trials), compute_score_statistics(trials))
            for trials in [scores, *training_sets]
        ]

    def fit_rule(
        self, limits: LimitsConfig, references: int | None = None
    ) -> tuple[DecisionRule, Scores]:
        """Fit thresholds whose cross-validated error rates are within `limits`.

        The fit assumes normal scores. Where the held-out errors exceed a limit, the threshold is
        tightened, in every fold and in the final rule, by the smallest margin that keeps it.

        Args:
            limits: The error rates to keep.
            references: If given, only the trials with this many references are decided.

        Returns:
            The rule fitted to all writers, and the cross-validated decisions.
        """
        rule, *fold_rules = (fit_thresholds(*fit, limits) for fit in self._fits)
        held_out = [
            trials[trials["references"] == references] if references else trials
            for trials in self._held_out
        ]
        margins = _find_margins(list(map(decide_trials, held_out, fold_rules)), fold_rules, limits)
        tightened_rules = [_tighten_rule(fold_rule, margins) for fold_rule in fold_rules]
        decisions = pd.concat(map(decide_trials, held_out, tightened_rules)).sort_index()
        return _tighten_rule(rule, margins), decisions


def require_enough_data(scores: Scores, limits: LimitsConfig) -> None:
    """Raise CheckFailedError, naming what to add, if the trials cannot measure the limits."""
    genuine = scores[scores["kind"] == "genuine"]
    forged = scores[scores["kind"] == "skilled"]
    requirements = [
        (
            "writers with two genuine signatures and a skilled forgery",
            forged["writer"].nunique(),
            MIN_WRITERS,
        ),
        ("skilled forgeries", forged["row"].nunique(), _count_required(limits.max_false_accept)),
        ("genuine signatures", genuine["row"].nunique(), _count_required(limits.max_false_reject)),
    ]
    shortfalls = [
        f"{required - count:,} more {noun} (there are {count:,})"
        for noun, count, required in requirements
        if count < required
    ]
    if shortfalls:
        raise CheckFailedError(f"{_describe_limits(limits)} Add {', and '.join(shortfalls)}.")


def require_audited_cases(audited_count: int, limits: LimitsConfig) -> None:
    """Raise CheckFailedError if too few automatic verdicts were audited to measure the limits.

    Reviewed cases lie between the thresholds, so they include none of the model's errors.
    """
    required = _count_required(min(limits.max_false_accept, limits.max_false_reject))
    if audited_count < required:
        raise CheckFailedError(
            f"{_describe_limits(limits)} Cases that went to review cannot show how often an "
            f"automatic verdict is wrong. Resolve {required - audited_count:,} more audited cases "
            f"(there are {audited_count:,}). `inkproof reviews settings --audit-percent` sets how "
            "many are sampled."
        )


def suggest_more_writers(scores: Scores) -> str | None:
    """Return advice if more writers would clearly lower the review rate."""
    count = scores["writer"][scores["kind"] == "skilled"].nunique()
    if count >= RECOMMENDED_WRITERS:
        return None
    return (
        f"With {count} writers the thresholds need a wide margin, which sends more to review. "
        f"Add about {RECOMMENDED_WRITERS - count} writers with skilled forgeries to narrow it."
    )


def can_measure_rate(scores: Scores, false_accept_percent: float) -> bool:
    forgery_count = scores["row"][scores["kind"] == "skilled"].nunique()
    return forgery_count >= _count_required(false_accept_percent)


def _find_margins(
    decisions: Sequence[Scores], rules: Sequence[DecisionRule], limits: LimitsConfig
) -> Margins:
    """Return the smallest margins that bring the folds' pooled errors within the limits."""
    margins: dict[tuple[int, str], float] = defaultdict(float)
    for kind, column, action, percent in [
        ("skilled", "accepted", "accept", limits.max_false_accept),
        ("genuine", "rejected", "reject", limits.max_false_reject),
    ]:
        errors_by_count = defaultdict(list)
        for trials, rule in zip(decisions, rules, strict=True):
            errors = trials[(trials["kind"] == kind) & trials[column]]
            entries = map(rule.get_thresholds, get_used_reference_counts(errors))
            for count, ratio, entry in zip(
                errors["references"], errors["score"], entries, strict=True
            ):
                excess = abs(ratio - getattr(entry, action))
                errors_by_count[count].append((excess, entry.references))
        counts = pd.concat([trials["references"][trials["kind"] == kind] for trials in decisions])
        for count, excesses in errors_by_count.items():
            allowed_count = math.floor(percent * (counts == count).sum() / 100)
            surplus = sorted(excesses, reverse=True)[allowed_count:]
            for _, references in surplus:
                # The epsilon keeps the largest surplus error out despite rounding.
                margins[references, action] = max(margins[references, action], surplus[0][0] + 1e-9)
    return margins


def _tighten_rule(rule: DecisionRule, margins: Margins) -> DecisionRule:
    thresholds = []
    for references, accept, reject in (dict(entry).values() for entry in rule.thresholds):
        if accept is not None:
            accept += margins.get((references, "accept"), 0)
        if reject is not None:
            reject -= margins.get((references, "reject"), 0)
        thresholds.append(Thresholds(references=references, accept=accept, reject=reject))
    return DecisionRule(calibration=rule.calibration, thresholds=tuple(thresholds))


def _count_required(percent: float) -> int:
    return math.ceil(100 * MIN_EXPECTED_ERRORS / percent)


def _describe_limits(limits: LimitsConfig) -> str:
    return (
        f"Too little data to keep {limits.max_false_accept:g}% of false accepts and "
        f"{limits.max_false_reject:g}% of false rejects."
    )
