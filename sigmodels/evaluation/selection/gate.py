"""The checks that an evaluation must pass as a CI gate."""

from collections.abc import Iterator, Mapping

from sigmodels.evaluation.metrics.error_rates import Performance
from sigmodels.evaluation.metrics.trials import Scores, get_hardest_forgery_kind
from sigmodels.evaluation.selection.promotion_checks import (
    Check,
    PromotionConfig,
    check_review_load,
    check_thresholds,
    compute_mean_cllr,
    estimate_cllr_change,
)
from sigmodels.inference.decision_rule import DecisionRule


def check_limits(performance: Performance, limits: Mapping[str, float | None]) -> Iterator[Check]:
    """Yield a check for each limit that is set. `limits` are percentages, by option name."""
    rates = performance.to_measured_rates()
    metrics = {
        "max-eer": ("The EER", rates.eer),
        "max-false-accept": (
            f"The share of {rates.forgeries} forgeries accepted",
            rates.false_accept,
        ),
        "max-review": ("The share of genuine signatures sent to review", rates.review),
    }
    for name, limit in limits.items():
        if limit is not None:
            subject, estimate = metrics[name]
            passed = estimate.value <= limit
            relation = "within" if passed else "above"
            finding = f"{subject} is {estimate.value:.2f}%, {relation} the limit of {limit:g}%."
            yield Check(name=name, passed=passed, finding=finding)


def check_no_regression(
    decisions: Scores, rule: DecisionRule, baseline: Scores, baseline_name: str
) -> Check:
    """Fail if Cllr is significantly higher, or higher by more than the promotion's margin."""
    config = PromotionConfig()
    forgeries = get_hardest_forgery_kind(decisions)
    cllr, _ = compute_mean_cllr(decisions, forgeries)
    change = estimate_cllr_change(decisions, baseline, forgeries)
    passed = change.low <= 0 and change.value <= config.cllr_margin
    finding = (
        f"Its Cllr is {cllr:.3f}, against {cllr - change.value:.3f} for {baseline_name}: a "
        f"difference of {change:+.3f}, which is {'no' if passed else 'a'} regression."
    )
    checks = check_thresholds(rule), check_review_load(decisions, baseline, baseline_name, config)
    failures = [check.finding for check in checks if not check.passed]
    return Check(
        name="no-regression", passed=passed and not failures, finding=" ".join([*failures, finding])
    )
