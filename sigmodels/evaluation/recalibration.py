"""New thresholds for a model, from a user's own labelled writers and with no training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sigmodels.data.manifest import Samples
from sigmodels.evaluation.assessment import exclude_writers_with_images, group_hashes_by_writer
from sigmodels.evaluation.calibration.cross_validation import (
    CrossValidation,
    can_measure_rate,
    require_enough_data,
    suggest_more_writers,
)
from sigmodels.evaluation.calibration.fit import LimitsConfig
from sigmodels.evaluation.metrics.error_rates import (
    HEADLINE_REFERENCES,
    Performance,
    decide_trials,
    measure_performance,
)
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.evaluation.selection.promotion_checks import (
    Check,
    Promotion,
    PromotionConfig,
    check_review_load,
    check_thresholds,
)
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.evaluation.served_trials import TrialImages, run_served_trials
from sigmodels.files import compute_sha256
from sigmodels.inference.bundle import FORMAT_VERSION, Bundle
from sigmodels.inference.decision_rule import Population
from sigmodels.inference.measurements import MeasuredRates
from sigmodels.inference.model import VerificationModel
from sigmodels.progress import ProgressCallback

TRADE_OFF_PERCENTS = 0.5, 1, 2, 5, 10


@dataclass(frozen=True)
class Recalibration:
    """A recalibrated bundle, with the cross-validated rates of its served verdicts."""

    bundle: Bundle
    performances: tuple[Performance, ...]
    trade_off: dict[float, MeasuredRates]
    """The rates that each of several false-accept limits would give."""
    advice: str | None
    promotion: Promotion | None
    """Whether it may replace the incumbent, if there is one."""

    @property
    def measured(self) -> tuple[MeasuredRates, ...]:
        return tuple(performance.to_measured_rates() for performance in self.performances)


def exclude_training_writers(samples: Samples, *bundles: Bundle) -> Samples:
    """Exclude the writers that any of these models was trained on, whose scores are optimistic."""
    groups = (images for bundle in bundles for images in bundle.trained_on.values())
    return exclude_writers_with_images(samples, {image for images in groups for image in images})


def recalibrate_model(
    model: VerificationModel,
    starter: VerificationModel,
    incumbent: VerificationModel | None,
    samples: Samples,
    images: TrialImages,
    limits: LimitsConfig,
    progress: ProgressCallback,
) -> Recalibration:
    """Fit a model's calibration and thresholds to labelled writers.

    Args:
        model: The model to recalibrate.
        starter: Its rule for the same writers is stored too, to anchor later models.
        incumbent: The model in service, if the result may replace it.
        samples: Scans of writers that neither `model` nor `incumbent` was trained on.
        images: The signatures of `samples`.
        limits: The error rates to keep.
        progress: Called after each writer.

    Raises:
        CheckFailedError: If there is too little data to measure the limits.
    """
    config = EvaluationConfig()
    models = {entry.checksum: entry for entry in (model, starter, incumbent) if entry}
    tables = run_served_trials(
        list(models.values()), samples, images, config.references, config.draws, progress
    )
    scores_by_checksum = dict(zip(models, tables, strict=True))
    scores = scores_by_checksum[model.checksum]
    require_enough_data(scores, limits)
    validation = CrossValidation(scores)
    rule, decisions = validation.fit_rule(limits)
    starter_rule = rule
    if starter.checksum != model.checksum:
        starter_rule, _ = CrossValidation(scores_by_checksum[starter.checksum]).fit_rule(limits)
    performances = _measure_skilled(decisions)

    counts = [performance.references for performance in performances]
    headline_count = max(count for count in counts if count <= HEADLINE_REFERENCES)
    trade_off = {}
    for percent in sorted({*TRADE_OFF_PERCENTS, limits.max_false_accept}):
        if percent == limits.max_false_accept:
            trade_off[percent] = performances[counts.index(headline_count)].to_measured_rates()
        elif can_measure_rate(scores, percent):
            other_limits = limits.model_copy(update={"false_accept_percent": percent})
            _, other_decisions = validation.fit_rule(other_limits, headline_count)
            trade_off[percent] = measure_performance(other_decisions)[0].to_measured_rates()

    promotion = None
    if incumbent:
        checks = [check_thresholds(rule), *check_rate_limits(performances, limits)]
        baseline = decide_trials(scores_by_checksum[incumbent.checksum], incumbent.bundle.rule)
        # If the incumbent breaks a limit, more review is the accepted cost of keeping it.
        if all(check.passed for check in check_rate_limits(_measure_skilled(baseline), limits)):
            title = incumbent.title
            checks.append(check_review_load(decisions, baseline, title, PromotionConfig()))
        summary = "In cross-validation it keeps the rates that were asked for."
        promotion = Promotion.from_checks(checks, summary)

    hashes = group_hashes_by_writer(samples).values()
    writers = {compute_sha256(repr(group))[:16]: group for group in hashes}
    fields = {
        "format_version": FORMAT_VERSION,
        "rule": rule,
        "population": Population(
            false_accept_percent=limits.max_false_accept,
            false_reject_percent=limits.max_false_reject,
            starter_rule=starter_rule,
        ),
        "tuned_on": model.bundle.tuned_on | writers,
        "provenance": f"{model.bundle.provenance.partition(' Then calibrated')[0]} Then calibrated "
        f"on {len(writers):,} of your own writers, to accept at most "
        f"{limits.max_false_accept:g}% of skilled forgeries and to refuse at most "
        f"{limits.max_false_reject:g}% of genuine signatures.",
    }
    bundle = model.bundle.model_copy(update=fields)
    return Recalibration(bundle, performances, trade_off, suggest_more_writers(scores), promotion)


def check_rate_limits(performances: Sequence[Performance], limits: LimitsConfig) -> Iterator[Check]:
    """Check the measured error rates against the limits, for every number of references."""
    all_rates = [performance.primary_rates for performance in performances]
    for name, estimates, limit, template in [
        (
            "false accepts",
            [rates.false_accept_percent for rates in all_rates],
            limits.max_false_accept,
            "accepts at most {}% of skilled forgeries",
        ),
        (
            "false rejects",
            [rates.false_reject_percent for rates in all_rates],
            limits.max_false_reject,
            "refuses at most {}% of genuine signatures",
        ),
    ]:
        worst = max(estimates, key=lambda estimate: estimate.value)
        passed = round(worst.value, 9) <= limit
        finding = (
            f"In cross-validation it {template.format(f'{worst.value:.1f}')} (95% interval "
            f"{worst.low:.1f} to {worst.high:.1f}), {'within' if passed else 'above'} the limit of "
            f"{limit:g}%."
        )
        yield Check(name=name, passed=passed, finding=finding)


def _measure_skilled(decisions: Scores) -> tuple[Performance, ...]:
    return tuple(entry for entry in measure_performance(decisions) if "skilled" in entry.rates)
