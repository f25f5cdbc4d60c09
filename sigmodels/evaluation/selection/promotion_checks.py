"""The checks that a challenger must pass to replace the model in service."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt
from scipy.stats import norm
from scipy.stats import t as student

from sigmodels.data.manifest import Samples
from sigmodels.evaluation.copy_trials import bootstrap_trials, flag_trials
from sigmodels.evaluation.metrics.intervals import Bootstrap
from sigmodels.evaluation.metrics.trials import Forgeries, Scores, get_hardest_forgery_kind
from sigmodels.inference.copies.detector import CopyDetector
from sigmodels.inference.copies.fitting import CopyTrials
from sigmodels.inference.decision_rule import DecisionRule
from sigmodels.inference.measurements import Estimate
from sigmodels.types import FloatArray, FrozenModel

Outcome = Literal["promoted", "refused", "too_little_data", "forced"]


class PromotionConfig(FrozenModel):
    confidence: float = Field(0.9, ge=0.5, lt=1)
    """The one-sided confidence level of each comparison."""
    cllr_margin: float = Field(0.05, ge=0)
    """The largest increase in Cllr that counts as no worse."""
    false_accept_margin_percent: float = Field(3, ge=0)
    """How many points the mean false-accept rate may exceed its limit by sampling error."""
    review_margin_percent: float = Field(5, ge=0)
    """How many points the review rate of genuine signatures may rise with no fewer errors."""
    swap_margin_percent: float = Field(5, ge=0)
    """How many points the EER may rise when paper and ink are swapped."""
    copy_margin_percent: float = Field(5, ge=0)
    """How many points the detection rate of edited copies may fall. The false-alarm rate may rise
    by a fifth of this."""
    min_writers: int = Field(6, ge=2)
    """The minimum number of writers who have skilled forgeries and are new to both models."""
    min_forgeries: PositiveInt = 40
    """The minimum total number of skilled forgeries of those writers."""


class Check(FrozenModel):
    name: str
    passed: bool
    finding: str


class Promotion(FrozenModel):
    outcome: Outcome
    reason: str
    checks: tuple[Check, ...] = ()

    @classmethod
    def from_checks(cls, checks: Sequence[Check], summary: str) -> "Promotion":
        """Promote, with `summary` as the reason, if every check passed."""
        if failures := [check.finding for check in checks if not check.passed]:
            reason = " ".join(["Not promoted.", *failures])
            return cls(outcome="refused", reason=reason, checks=tuple(checks))
        reason = f"Promoted to champion. {summary}"
        return cls(outcome="promoted", reason=reason, checks=tuple(checks))

    @property
    def promoted(self) -> bool:
        return self.outcome in {"promoted", "forced"}


class ModelComparison(NamedTuple):
    """Both models' decisions on the same trials."""

    challenger: Scores
    incumbent: Scores
    swapped: Scores
    """The challenger's, with every questioned signature in the other label's paper and ink."""
    datasets: Mapping[str, str]
    """The name of each writer's data set."""
    incumbent_name: str
    is_first: bool
    """Whether there is no champion yet, so that the incumbent is the starter."""
    rule: DecisionRule
    """The challenger's rule."""


def check_data_sufficiency(
    scans: Samples, baseline_name: str, config: PromotionConfig
) -> Promotion | None:
    """Return the outcome `too_little_data` if `scans` are too few to decide on."""
    groups = scans.group_by_writer().values()
    counts = [group.count_label("forged") for group in groups if group.count_label("genuine") > 1]
    writer_count = sum(count > 0 for count in counts)
    shortfalls = {
        "such writers": config.min_writers - writer_count,
        "skilled forgeries": config.min_forgeries - sum(counts),
    }
    if not (missing := [f"{count} more {noun}" for noun, count in shortfalls.items() if count > 0]):
        return None
    return Promotion(
        outcome="too_little_data",
        reason=f"Too little data to promote on: {writer_count} writers who are new to it and to "
        f"{baseline_name} have two genuine signatures and a skilled forgery, and they have "
        f"{sum(counts)} forgeries. It takes {' and '.join(missing)}. Only test writers count, so "
        "add several times as many, or name a separate labelled set with --judge-on.",
    )


def decide_promotion(
    comparison: ModelComparison,
    false_accept_limit: float,
    config: PromotionConfig,
    *extra_checks: Check,
) -> Promotion:
    """Run all the checks. `false_accept_limit` is a percentage of skilled forgeries."""
    checks = (
        _check_overall_cllr(comparison, config),
        *_check_subset_cllrs(comparison, config),
        check_thresholds(comparison.rule),
        _check_false_accepts(comparison, false_accept_limit, config),
        check_review_load(
            comparison.challenger, comparison.incumbent, comparison.incumbent_name, config
        ),
        _check_paper_and_ink(comparison, config),
        *extra_checks,
    )
    return Promotion.from_checks(checks, checks[0].finding)


def compute_mean_cllr(decisions: Scores, forgeries: Forgeries) -> tuple[float, FloatArray]:
    """Return the mean Cllr over the reference counts, and that of each bootstrap resample."""
    trials = Bootstrap(decisions, forgeries)
    return trials.resample_cllr(decisions["references"][trials.rows].to_numpy())


def estimate_cllr_change(decisions: Scores, baseline: Scores, forgeries: Forgeries) -> Estimate:
    """Estimate the paired difference in mean Cllr between `decisions` and `baseline`."""
    new, new_resampled = compute_mean_cllr(decisions, forgeries)
    old, old_resampled = compute_mean_cllr(baseline, forgeries)
    half_width = Bootstrap(decisions, forgeries).compute_half_width(new_resampled - old_resampled)
    return Estimate(value=new - old, low=new - old - half_width, high=new - old + half_width)


def check_thresholds(rule: DecisionRule) -> Check:
    """Fail if the rule can never accept, or never refuse, with some number of references."""
    finding = "It has thresholds to accept and to refuse."
    if missing := rule.describe_missing_threshold():
        finding = (
            f"It cannot decide: it was calibrated on too few signatures to {missing}, and would "
            "send those to review. Add writers."
        )
    return Check(name="thresholds", passed=not missing, finding=finding)


def check_review_load(
    decisions: Scores, baseline: Scores, baseline_name: str, config: PromotionConfig
) -> Check:
    """Fail if the review rate rises significantly and the error rate does not fall."""
    trials = Bootstrap(decisions, get_hardest_forgery_kind(decisions))
    reviews = []
    errors = []
    for table in decisions[trials.rows], baseline[trials.rows]:
        accepted = table["accepted"].to_numpy()
        rejected = table["rejected"].to_numpy()
        reviews.append(100.0 * (~accepted & ~rejected))
        errors.append(100.0 * np.where(trials.genuine, rejected, accepted))
    new, old = (float(percent[trials.genuine].mean()) for percent in reviews)
    review_decrease = trials.resample_mean(reviews[1] - reviews[0], trials.genuine)
    error_increase = trials.resample_mean(errors[0] - errors[1], trials.genuine)
    error_increase += trials.resample_mean(errors[0] - errors[1], trials.forged)
    has_more_review = (
        new - old > config.review_margin_percent
        and _compute_upper_bound(review_decrease, trials.writer_count, config) < 0
    )
    has_fewer_errors = _compute_upper_bound(error_increase, trials.writer_count, config) < 0
    finding = (
        f"It sends {new:.0f}% of genuine signatures to review, against {old:.0f}% for "
        f"{baseline_name}"
    )
    if has_more_review:
        finding += (
            f": clearly more, and with {'' if has_fewer_errors else 'no '}clearly fewer errors"
        )
    return Check(
        name="review", passed=not has_more_review or has_fewer_errors, finding=f"{finding}."
    )


def check_copy_detection(
    trials: CopyTrials,
    detector: CopyDetector,
    baseline: CopyDetector,
    baseline_name: str,
    config: PromotionConfig,
) -> Check:
    """Fail if `detector` catches significantly fewer copies, or raises more false alarms."""
    bootstrap = bootstrap_trials(trials)
    copies = bootstrap.forged
    genuine = bootstrap.genuine
    new = 100.0 * flag_trials(trials, detector)[bootstrap.rows]
    old = 100.0 * flag_trials(trials, baseline)[bootstrap.rows]
    gains_and_margins = [
        (bootstrap.resample_mean(new - old, copies), config.copy_margin_percent),
        (bootstrap.resample_mean(old - new, genuine), config.copy_margin_percent / 5),
    ]
    is_worse = any(
        _compute_upper_bound(gain, bootstrap.writer_count, config) < -margin
        for gain, margin in gains_and_margins
    )
    return Check(
        name="copies",
        passed=not is_worse,
        finding=f"It catches {new[copies].mean():.0f}% of edited copies with "
        f"{new[genuine].mean():.1f}% false alarms, against {old[copies].mean():.0f}% with "
        f"{old[genuine].mean():.1f}% for {baseline_name}, which is "
        f"{'' if is_worse else 'not '}clearly worse.",
    )


def _check_overall_cllr(comparison: ModelComparison, config: PromotionConfig) -> Check:
    new, new_resampled = compute_mean_cllr(comparison.challenger, "skilled")
    old, old_resampled = compute_mean_cllr(comparison.incumbent, "skilled")
    writer_count = _count_skilled_writers(comparison.challenger)
    change = estimate_cllr_change(comparison.challenger, comparison.incumbent, "skilled")
    if comparison.is_first:
        passed, conclusion = _compare_with_margin(new - old, config)
    else:
        passed = _compute_upper_bound(new_resampled - old_resampled, writer_count, config) < 0
        conclusion = f"{'' if passed else 'not '}better with {config.confidence:.0%} confidence"
    finding = (
        f"Its Cllr is {new:.3f}, against {old:.3f} for {comparison.incumbent_name}, on "
        f"{writer_count} writers that neither has seen: a difference of {change:+.3f}, which is "
        f"{conclusion}."
    )
    return Check(name="cllr", passed=passed, finding=finding)


def _check_subset_cllrs(comparison: ModelComparison, config: PromotionConfig) -> Iterator[Check]:
    """Check that Cllr is no worse on random forgeries, nor on any one of several data sets."""
    pair = [comparison.challenger, comparison.incumbent]
    subsets: list[tuple[str, str, list[Scores], Forgeries]]
    subsets = [("random", "random forgeries", pair, "random")]
    datasets = comparison.challenger["writer"].map(dict(comparison.datasets)).to_numpy()
    if len(names := sorted(set(datasets))) > 1:
        for name in names:
            tables = [table[datasets == name] for table in pair]
            kind = get_hardest_forgery_kind(tables[0])
            subsets.append((f"data set {name}", f"the data set {name}", tables, kind))
    for name, description, tables, kind in subsets:
        if {"genuine", kind} <= set(tables[0]["kind"]):
            new, old = (compute_mean_cllr(table, kind)[0] for table in tables)
            passed, conclusion = _compare_with_margin(new - old, config)
            finding = f"On {description} its Cllr is {new:.3f} against {old:.3f}, {conclusion}."
            yield Check(name=name, passed=passed, finding=finding)


def _compare_with_margin(cllr_change: float, config: PromotionConfig) -> tuple[bool, str]:
    passed = cllr_change <= config.cllr_margin
    return passed, f"{'within' if passed else 'beyond'} the margin of {config.cllr_margin:g}"


def _check_false_accepts(
    comparison: ModelComparison, limit: float, config: PromotionConfig
) -> Check:
    """Allow a mean slightly above `limit`, unless the incumbent is significantly lower."""
    writer_count = _count_skilled_writers(comparison.challenger)

    def is_significantly_above(resampled: FloatArray, bound: float) -> bool:
        return -_compute_upper_bound(-resampled, writer_count, config) > bound

    rates, resampled_rates = _resample_false_accepts(comparison.challenger)
    old_rates, old_resampled_rates = _resample_false_accepts(comparison.incumbent)
    increases = map(np.subtract, resampled_rates, old_resampled_rates)
    mean = float(np.mean(rates))
    is_broken = (
        any(is_significantly_above(resampled, limit) for resampled in resampled_rates)
        or mean > limit + config.false_accept_margin_percent
        or (mean > limit and is_significantly_above(np.mean(list(increases), axis=0), 0))
    )
    conclusion = "is within"
    if is_broken:
        conclusion = "breaks"
    elif max(rates) > limit:
        conclusion = "is above, but does not clearly break,"
    return Check(
        name="false accepts",
        passed=not is_broken,
        finding=f"It accepts {mean:.1f}% of skilled forgeries on average and {max(rates):.1f}% at "
        f"most, against {np.mean(old_rates):.1f}% on average for {comparison.incumbent_name}. "
        f"That {conclusion} the limit of {limit:g}%.",
    )


def _resample_false_accepts(decisions: Scores) -> tuple[list[float], list[FloatArray]]:
    """Return the false-accept percentage for each reference count, and its resamples."""
    rates = []
    resampled_rates = []
    for count in decisions["references"][decisions["kind"] == "skilled"].unique():
        table = decisions[decisions["references"] == count]
        trials = Bootstrap(table, "skilled")
        accepted = 100 * table["accepted"].to_numpy()[trials.rows]
        rates.append(accepted[trials.forged].mean())
        resampled_rates.append(trials.resample_mean(accepted, trials.forged))
    return rates, resampled_rates


def _check_paper_and_ink(comparison: ModelComparison, config: PromotionConfig) -> Check:
    clean, swapped = (
        100 * Bootstrap(table, "skilled").resample_eer()[0]
        for table in (comparison.challenger, comparison.swapped)
    )
    passed = swapped - clean <= config.swap_margin_percent
    return Check(
        name="paper and ink",
        passed=passed,
        finding=f"With paper and ink swapped its EER goes from {clean:.1f}% to {swapped:.1f}%: it "
        f"goes by the {'strokes' if passed else 'sheet or the pen'}.",
    )


def _count_skilled_writers(decisions: Scores) -> int:
    return decisions["writer"][decisions["kind"] == "skilled"].nunique()


def _compute_upper_bound(
    resampled: FloatArray, writer_count: int, config: PromotionConfig
) -> float:
    """Return a bootstrap percentile, widened as a t interval is for a few writers."""
    count = max(writer_count, 2)
    z_score = (count / (count - 1)) ** 0.5 * student.ppf(config.confidence, count - 1)
    return float(np.quantile(resampled, norm.cdf(z_score)))
