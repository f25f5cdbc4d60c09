"""Selects a training variant on held-out writers, and compares the variants on test writers."""

from collections.abc import Mapping, Sequence
from statistics import mean
from typing import Annotated

from pydantic import AfterValidator, PositiveInt

from sigmodels.evaluation.calibration.fit import LimitsConfig
from sigmodels.evaluation.metrics.error_rates import (
    HEADLINE_REFERENCES,
    Performance,
    measure_performance,
)
from sigmodels.evaluation.metrics.intervals import Estimate, estimate_eer_difference
from sigmodels.evaluation.metrics.trials import DRAWS, Forgeries, Scores, get_hardest_forgery_kind
from sigmodels.inference.decision_rule import DecisionRule, Population
from sigmodels.types import FrozenModel


class EvaluationConfig(FrozenModel):
    references: Annotated[
        tuple[PositiveInt, ...], AfterValidator(lambda counts: tuple(sorted({1, *counts})))
    ] = (1, 2, 3, 5, 12)
    """The reference counts to calibrate and evaluate with. 1 is always included."""
    draws: PositiveInt = DRAWS
    """The number of times that each writer's references are resampled."""
    limits: LimitsConfig = LimitsConfig()


class Candidate(FrozenModel):
    """The decision rule and the held-out performance of one variant's verifier."""

    arm: str
    """The variant's name."""
    rule: DecisionRule
    borrowed: bool = False
    """Whether the rule is the starter's, because the data has no skilled forgeries."""
    population: Population | None = None
    validation: tuple[Performance, ...]

    @property
    def mean_eer_percent(self) -> float:
        """The validation EER, averaged over the reference counts."""
        return mean(result.primary_rates.eer_percent.value for result in self.validation)


class Candidates(FrozenModel):
    arms: tuple[Candidate, ...]


class VariantComparison(FrozenModel):
    """The test performance of every variant, by variant name."""

    chosen: str
    validation_eer_percent: dict[str, float]
    test: dict[str, tuple[Performance, ...]]
    references: int
    forgeries: Forgeries
    generated_less: dict[str, Estimate]
    """The EER of the variant `generated` minus that of each other variant, in points."""
    less_real: dict[str, Estimate] = {}  # noqa: RUF012  pydantic copies it.
    """The EER of each other variant minus that of the variant `real`."""
    by_dataset: dict[str, tuple[Performance, ...]] = {}  # noqa: RUF012
    """The selected variant's performance on each data set, if there are several."""

    def get_headline_performance(self, variant: str) -> Performance:
        """Return the test performance of `variant` at the headline reference count."""
        return next(result for result in self.test[variant] if result.references == self.references)

    def format_summary(self) -> str:
        """Describe each variant's effect on the EER, as far as its interval supports."""

        def format_effect(variant: str) -> str:
            change = self.less_real[variant]
            if change.high < 0:
                return f"helped: {change:+.1f}"
            effect = "did harm" if change.low > 0 else "made no measurable difference"
            return f"{effect}: {change:+.1f}"

        noun = "references" if self.references > 1 else "reference"
        return (
            f"On {self.get_headline_performance('real').writers} unseen writers, with "
            f"{self.references} {noun}, this is how generated data changed the EER on "
            f"{self.forgeries} forgeries, in points with 95% intervals. The DDPM's samples "
            f"{format_effect('generated')}. Synthetic writers {format_effect('invented')}. Both "
            f"together {format_effect('mixed')}. Classical distortions "
            f"{format_effect('distorted')}."
        )


def select_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Return the candidate with the lowest mean validation EER. A tie selects the first."""
    return min(candidates, key=lambda candidate: candidate.mean_eer_percent)


def compare_variants(
    decisions: Mapping[str, Scores],
    candidates: Sequence[Candidate],
    chosen: str,
    datasets: Mapping[str, str],
) -> VariantComparison:
    """Measure every variant and the paired differences between them.

    Args:
        decisions: Each variant's decided trials. All variants have the same trials.
        candidates: Each variant's validation results.
        chosen: The name of the selected variant.
        datasets: The data set of each test writer.
    """
    real = decisions["real"]
    forgeries = get_hardest_forgery_kind(real)
    counts = real["references"][real["kind"] == forgeries]
    references = int(counts[counts <= HEADLINE_REFERENCES].max())
    headline = {name: table[table["references"] == references] for name, table in decisions.items()}
    groups = decisions[chosen].groupby(decisions[chosen]["writer"].map(dict(datasets)))
    return VariantComparison(
        chosen=chosen,
        validation_eer_percent={entry.arm: entry.mean_eer_percent for entry in candidates},
        test={name: measure_performance(table) for name, table in decisions.items()},
        references=references,
        forgeries=forgeries,
        generated_less={
            name: estimate_eer_difference(headline["generated"], table, forgeries)
            for name, table in headline.items()
            if name != "generated"
        },
        less_real={
            name: estimate_eer_difference(table, headline["real"], forgeries)
            for name, table in headline.items()
            if name != "real"
        },
        by_dataset={name: measure_performance(rows) for name, rows in groups if groups.ngroups > 1},
    )
