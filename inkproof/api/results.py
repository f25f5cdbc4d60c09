"""The types that several results share. Their fields are the keys of `--json`."""

from typing import TYPE_CHECKING, Any, Self

from sigmodels.data.validation import ExcludedFile, ValidationResult
from sigmodels.evaluation.metrics.error_rates import ErrorRates, Performance
from sigmodels.evaluation.selection.promotion_checks import Check, Outcome, Promotion
from sigmodels.types import FrozenModel

if TYPE_CHECKING:
    from sigmodels.evaluation.audits.shortcuts import ShortcutAudit

Interval = tuple[float, float]


class Rates(FrozenModel):
    """Error rates against one kind of forgery. Each interval is a 95% one, over writers."""

    eer_percent: float
    """The equal error rate: the error rate at the threshold where both kinds are equally common."""
    eer_interval_percent: Interval
    false_accept_percent: float
    """The forgeries that were called genuine."""
    false_accept_interval_percent: Interval
    false_reject_percent: float
    """The genuine signatures that were called forged."""
    false_reject_interval_percent: Interval
    review_percent: float
    """The genuine signatures that went to review."""
    review_interval_percent: Interval
    forgery_review_percent: float
    """The forgeries that went to review."""
    forgery_review_interval_percent: Interval
    cllr: float
    """The log-likelihood-ratio cost: 0 is perfect, and 1 is uninformative."""
    cllr_interval: Interval

    @classmethod
    def from_error_rates(cls, rates: ErrorRates) -> Self:
        fields = {}
        for name, estimate in rates:
            if name != "det":
                stem, percent, _ = name.partition("_percent")
                fields[name] = estimate.value
                fields[f"{stem}_interval{percent}"] = estimate.low, estimate.high
        return cls(**fields)


class TrialRates(FrozenModel):
    """A model's error rates with one number of references."""

    writers: int
    """How many writers they were measured on."""
    references: int
    """How many references each trial had."""
    skilled: Rates | None = None
    """Against imitations of the signature, if the data has any."""
    random: Rates | None = None
    """Against other people's own signatures."""

    @classmethod
    def from_performance(cls, performance: Performance, **extra_fields: Any) -> Self:
        rates: dict[str, Any] = {
            kind: Rates.from_error_rates(entry) for kind, entry in performance.rates.items()
        }
        return cls(
            writers=performance.writers, references=performance.references, **rates, **extra_fields
        )


class PromotionResult(FrozenModel):
    """Whether a version became the champion."""

    promoted: bool
    """Whether it did."""
    outcome: Outcome
    """`promoted`, `refused`, `too_little_data` or `forced`."""
    reason: str
    """Why, in sentences."""
    checks: tuple[Check, ...]
    """Each check's `name`, whether it `passed`, and its `finding`."""

    @classmethod
    def from_promotion(cls, promotion: Promotion) -> Self:
        return cls(promoted=promotion.promoted, **dict(promotion))


class ShortcutRate(FrozenModel):
    name: str
    stage: str
    eer_percent: float
    eer_interval_percent: Interval


class DataCheck(FrozenModel):
    """The result of validating a data set."""

    writers: int
    """The writers with a usable signature."""
    genuine: int
    """The usable genuine signatures."""
    forged: int
    """The usable forgeries."""
    duplicates: int
    """The files that repeat another."""
    rejected: int
    """The files that cannot be used."""
    erased_writers: int
    """The writers who were left out because `prune --writer` erased them."""
    erased_files: int
    """The files that were left out for that reason."""
    shortcuts: list[ShortcutRate]
    """For each cue's `name`, the `eer_percent` with which it alone predicts the label."""
    set_aside: tuple[ExcludedFile, ...]
    """The `path` and `cause` of each rejected or repeated file."""

    @classmethod
    def from_validation(
        cls, findings: ValidationResult, audit: "ShortcutAudit | None" = None
    ) -> Self:
        shortcuts = [
            ShortcutRate(
                name=f"{shortcut.cue} ({stage})",
                stage=stage,
                eer_percent=eer.value,
                eer_interval_percent=(eer.low, eer.high),
            )
            for shortcut in (audit.shortcuts if audit else ())
            for stage, eer in shortcut.eer_percent.items()
        ]
        return cls(
            **dict(findings.total),
            duplicates=len(findings.repeats),
            rejected=len(findings.rejected),
            erased_writers=findings.erased_writers,
            erased_files=findings.erased_files,
            shortcuts=shortcuts,
            set_aside=findings.rejected + findings.repeats,
        )
