"""Score histograms, which name no writer and suffice to calibrate and to measure a model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from sigmodels.evaluation.calibration.fit import fit_weighted_calibration
from sigmodels.evaluation.calibration.score_statistics import (
    MAX_COUNT,
    ScoreStatistics,
    StatisticsByTrial,
)
from sigmodels.evaluation.metrics.curves import compute_error_curves, find_crossing
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.inference.decision_rule import Calibration
from sigmodels.inference.measurements import Estimate, MeasuredRates
from sigmodels.types import FrozenModel

BIN_WIDTH = 0.0025
MAX_BIN = 4000
Bin = Annotated[int, Field(ge=-MAX_BIN, le=MAX_BIN)]


class ScoreHistogram(FrozenModel):
    references: int = Field(gt=0, le=1000)
    kind: Literal["genuine", "skilled", "random"]
    spread: ScoreStatistics
    counts: dict[Bin, Annotated[int, Field(gt=0, le=MAX_COUNT)]] = Field(min_length=1)
    """The number of trials, by score in multiples of `BIN_WIDTH`."""


def build_histograms(scores: Scores) -> tuple[ScoreHistogram, ...]:
    """Return a histogram for each number of references and kind of trial."""
    bins = (scores["score"] / BIN_WIDTH).round().clip(-MAX_BIN, MAX_BIN).astype(int)
    return tuple(
        ScoreHistogram(
            references=references,
            kind=kind,
            spread=ScoreStatistics.from_trials(trials),
            counts=trials["bin"].value_counts().sort_index().to_dict(),
        )
        for (references, kind), trials in scores.assign(bin=bins).groupby(["references", "kind"])
    )


def merge_statistics(histograms: Sequence[ScoreHistogram]) -> StatisticsByTrial:
    groups = defaultdict(list)
    for histogram in histograms:
        groups[histogram.references, str(histogram.kind)].append(histogram.spread)
    return {key: ScoreStatistics.from_parts(parts) for key, parts in groups.items()}


def fit_histogram_calibration(histograms: Sequence[ScoreHistogram]) -> Calibration:
    """Fit the calibration that the trials would give, up to the width of a bin."""
    signature_counts = Counter[str]()
    for (_, kind), statistics in merge_statistics(histograms).items():
        signature_counts[kind] = max(signature_counts[kind], statistics.signatures)
    return fit_weighted_calibration(_to_table(histograms), signature_counts)


def pool_site_rates(
    sites: Sequence[tuple[Sequence[ScoreHistogram], Sequence[MeasuredRates]]],
) -> list[MeasuredRates]:
    """Pool the sites' rates for each reference count, on skilled forgeries if any site has some."""
    parts_by_count = defaultdict(list)
    for histograms, site_rates in sites:
        for rates in site_rates:
            matching = [entry for entry in histograms if entry.references == rates.references]
            parts_by_count[rates.references].append((_to_table(matching), rates))
    return [
        _pool_rates([part for part in parts if part[1].forgeries == "skilled"] or parts)
        for _, parts in sorted(parts_by_count.items())
    ]


def _pool_rates(parts: Sequence[tuple[Scores, MeasuredRates]]) -> MeasuredRates:
    """The sites' intervals are independent, so their weighted half-widths add in quadrature."""
    tables, site_rates = zip(*parts, strict=True)
    forgeries = site_rates[0].forgeries

    def pool_estimates(name: str, kind: str, value: float | None = None) -> Estimate:
        counts = np.array([table["trials"][table["kind"] == kind].sum() for table in tables])
        estimates = np.array([list(dict(getattr(rates, name)).values()) for rates in site_rates])
        middle, low, high = (estimates * counts[:, None] / counts.sum()).T
        value = middle.sum() if value is None else value
        below, above = np.linalg.norm([middle - low, high - middle], axis=1)
        return Estimate(value=value, low=max(0, value - below), high=min(100, value + above))

    counts = pd.concat(tables).pivot_table("trials", "score", "kind", "sum", fill_value=0)
    eer = find_crossing(*compute_error_curves(*counts[["genuine", forgeries]].to_numpy(float).T))
    return MeasuredRates(
        references=site_rates[0].references,
        writers=sum(rates.writers for rates in site_rates),
        forgeries=forgeries,
        eer=pool_estimates("eer", "genuine", 100 * float(eer)),
        false_accept=pool_estimates("false_accept", forgeries),
        false_reject=pool_estimates("false_reject", "genuine"),
        review=pool_estimates("review", "genuine"),
    )


def _to_table(histograms: Sequence[ScoreHistogram]) -> Scores:
    rows = [
        (histogram.references, histogram.kind, index * BIN_WIDTH, count)
        for histogram in histograms
        for index, count in histogram.counts.items()
    ]
    return pd.DataFrame(rows, columns=["references", "kind", "score", "trials"])
