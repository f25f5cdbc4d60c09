"""A reproduction's measured metrics, beside the published ones."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from sigmodels.evaluation.metrics.intervals import Bootstrap
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.inference.measurements import Estimate
from sigmodels.types import FrozenModel

COLUMNS = {
    "accuracy": ("Accuracy", 1),
    "precision": ("Precision", 1),
    "recall": ("Recall", 1),
    "false_accept": ("FAR", 1),
    "false_reject": ("FRR", 1),
    "f1": ("F1", 1),
    "eer": ("EER", 1),
    "auc": ("AUC", 1),
    "validation_auc": ("Validation AUC", 1),
    "accuracy_skilled": ("Accuracy, with skilled", 1),
    "f1_skilled": ("F1, with skilled", 1),
    "clients_accepted": ("Other clients accepted", 1),
    "most_ssim": ("Highest SSIM", 4),
    "least_ssim": ("Lowest SSIM", 4),
    "ssim": ("Mean SSIM", 4),
    "rmse": ("Mean RMSE", 4),
}
"""Each metric's heading and decimals. All but SSIM and RMSE are percentages."""
Metrics = dict[str, Estimate | float]
Published = Mapping[str, Mapping[str, float]]
MATCHER_NAME = "Our matcher"


class Result(FrozenModel):
    table: str
    system: str
    measured: Metrics
    published: dict[str, float]

    @property
    def key(self) -> str:
        """Its name among MLflow's metrics."""
        return ".".join(
            "_".join(re.findall(r"[a-z0-9]+", text.lower())) for text in (self.table, self.system)
        )


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


class Results(FrozenModel):
    results: tuple[Result, ...]

    @classmethod
    def from_metrics(
        cls, table: str, measured: Mapping[str, Metrics], published: Published | None = None
    ) -> "Results":
        published = published or {}
        results = [
            Result(table=table, system=name, measured=metrics, published=published.get(name, {}))
            for name, metrics in measured.items()
        ]
        return cls(results=results)

    @classmethod
    def from_parts(cls, parts: Iterable["Results"]) -> "Results":
        return cls(results=tuple(result for part in parts for result in part.results))

    def to_tables(self, interval_format: str = " ({} to {})") -> list[Table]:
        grouped = defaultdict(list)
        for result in self.results:
            grouped[result.table].append(result)
        return [_build_table(title, results, interval_format) for title, results in grouped.items()]


def _build_table(title: str, results: Sequence[Result], interval_format: str) -> Table:
    def format_cell(metric: Estimate | float | None, decimals: int) -> str:
        if not isinstance(metric, Estimate):
            return "" if metric is None else f"{metric:.{decimals}f}"
        value, low, high = (format_cell(number, decimals) for _, number in metric)
        return value + interval_format.format(low, high)

    names = list(dict.fromkeys(name for result in results for name in result.measured))
    rows = []
    for result in results:
        rows.append(
            [result.system, *(format_cell(result.measured.get(n), COLUMNS[n][1]) for n in names)]
        )
        if result.published:
            rows.append(["– as published", *(str(result.published.get(n, "")) for n in names)])
    return Table(title, ["", *(COLUMNS[name][0] for name in names)], rows)


def compute_metrics(trials: Scores, names: Sequence[str]) -> Metrics:
    """Compute metrics in percent, with intervals over writers.

    Args:
        trials: Trials whose `kind` is genuine or forged. A score above 0 accepts.
        names: Keys of `COLUMNS`. A metric that is undefined on these trials is omitted.
    """
    bootstrap = Bootstrap(trials, "forged")
    genuine = bootstrap.genuine
    accepted = bootstrap.scores > 0
    wrong = accepted != genuine
    all_trials = np.ones_like(genuine)

    def estimate_accuracy(mask: np.ndarray) -> Estimate | None:
        return bootstrap.estimate_percent(~wrong, mask) if mask.any() else None

    f1_numerator = 2.0 * (accepted & genuine)
    f1_denominator = accepted.astype(float) + genuine
    metrics: dict[str, Estimate | float | None] = {
        "accuracy": estimate_accuracy(all_trials),
        "precision": estimate_accuracy(accepted),
        "recall": estimate_accuracy(genuine),
        "false_accept": bootstrap.estimate_percent(wrong, ~genuine),
        "false_reject": bootstrap.estimate_percent(wrong, genuine),
        "f1": bootstrap.estimate_proportion(
            f1_numerator.sum() / f1_denominator.sum(),
            bootstrap.resample_mean(f1_numerator, all_trials)
            / bootstrap.resample_mean(f1_denominator, all_trials),
            accepted & genuine,
            accepted | genuine,
        ),
        "eer": bootstrap.estimate_eer_percent(),
        "auc": compute_auc(trials),
    }
    return {name: metric for name in names if (metric := metrics[name]) is not None}


def compute_auc(trials: Scores) -> float:
    return 100 * roc_auc_score(trials["kind"] == "genuine", trials["score"])


def build_published_table(names: Sequence[str], rows: Mapping[str, Sequence[float]]) -> Published:
    """Name the columns of a paper's table. A short row lacks the last metrics."""
    return {system: dict(zip(names, row, strict=False)) for system, row in rows.items()}
