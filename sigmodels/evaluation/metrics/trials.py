"""Trials: N genuine references and one questioned signature."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import numpy as np
import pandas as pd

from sigmodels.data.dataset import ImageDataset
from sigmodels.inference.scorer import Scorer
from sigmodels.parallel import map_threaded
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import create_rng
from sigmodels.types import FloatArray, FrozenModel, ImageArray, IndexArray

Forgeries = Literal["skilled", "random"]
FORGERIES: tuple[Forgeries, ...] = ("skilled", "random")
DRAWS = 10
RANDOM_FORGERIES = 16
MAX_REPEATS = 5
COLUMNS = "writer", "references", "row", "kind", "score"
Scores = pd.DataFrame
"""A row for each trial: `writer`, the number of `references`, the `row` of the questioned image,
`kind` (genuine, skilled or random) and `score`. Served trials have further columns."""


@dataclass(frozen=True, eq=False)
class TrialSet:
    """One sample of a writer's references, and the questioned images of each kind, by row."""

    writer: str
    references: IndexArray
    questioned: dict[str, IndexArray]

    @property
    def rows(self) -> IndexArray:
        return np.concatenate(list(self.questioned.values()))


TrialScorer = Callable[[TrialSet, FloatArray, FloatArray], Mapping[str, Sequence[Any]]]
"""Maps a trial set, its costs (R, Q, ...) and its reference costs (R, R, ...) to table columns."""


def sample_trial_sets(
    dataset: ImageDataset,
    counts: Sequence[int],
    repeats: int,
    impostor_count: int = RANDOM_FORGERIES,
) -> Iterator[TrialSet]:
    """Yield `repeats` sets for each writer and reference count. They depend on no model."""
    genuine = np.flatnonzero(~dataset.forged)
    for writer, rows in dataset.indices_by_writer.items():
        others = np.setdiff1d(genuine, rows.genuine, assume_unique=True)
        impostors = create_rng("strangers", writer).permutation(others)[:impostor_count]
        for repeat in range(repeats):
            order = create_rng("trial", writer, repeat).permutation(rows.genuine)
            for count in counts:
                if count < len(order):
                    kinds = {"genuine": order[count:], "skilled": rows.forged, "random": impostors}
                    yield TrialSet(writer, order[:count], kinds)


def group_trial_sets(trial_sets: Sequence[TrialSet]) -> list[list[TrialSet]]:
    """Group the output of `sample_trial_sets` by writer."""
    return [list(group) for _, group in groupby(trial_sets, lambda trial_set: trial_set.writer)]


def score_trials(
    verifier: Scorer,
    dataset: ImageDataset,
    counts: Sequence[int],
    repeats: int = DRAWS,
    progress: ProgressCallback = ignore_progress,
    questioned: ImageArray | None = None,
    impostor_count: int = RANDOM_FORGERIES,
) -> Scores:
    """Score trials, with no checks. For the rates of verdicts, use `run_served_trials`.

    Args:
        verifier: The model that scores.
        dataset: The preprocessed images, shape (N, H, W), with their labels.
        counts: The numbers of references.
        repeats: How often each writer's references are sampled.
        progress: Called after each writer.
        questioned: Images (N, H, W) that replace the dataset's wherever they are not references.
        impostor_count: The number of random forgeries in each trial set.
    """

    def pool_costs(_: TrialSet, costs: FloatArray, reference_costs: FloatArray) -> dict[str, Any]:
        return {"score": verifier.pool(costs, reference_costs).tolist()}

    trial_sets = list(sample_trial_sets(dataset, counts, repeats, impostor_count))
    return build_trial_table(verifier, dataset, trial_sets, pool_costs, progress, questioned)


def build_trial_table(
    verifier: Scorer,
    dataset: ImageDataset,
    trial_sets: Sequence[TrialSet],
    score_trial_set: TrialScorer,
    progress: ProgressCallback = ignore_progress,
    questioned: ImageArray | None = None,
) -> Scores:
    """Build the table of `trial_sets`, encoding each image once and comparing each pair once."""
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    if not trial_sets:
        return pd.DataFrame(columns)
    features = verifier.encode_parallel(dataset.pixels)
    query_features = features if questioned is None else verifier.encode_parallel(questioned)

    def score_writer(writer_sets: list[TrialSet]) -> list[dict[str, Sequence[Any]]]:
        references = np.unique(np.concatenate([entry.references for entry in writer_sets]))
        queries = np.unique(np.concatenate([references, *(entry.rows for entry in writer_sets)]))
        reference_features = features[references].quantize()
        costs = verifier.compare(reference_features, query_features[queries])
        if questioned is None:
            reference_costs = costs[:, queries.searchsorted(references)]
        else:
            reference_costs = verifier.compare(reference_features, reference_features)
        parts = []
        for trial_set in writer_sets:
            rows = trial_set.rows
            selected = references.searchsorted(trial_set.references)
            set_costs = costs[selected][:, queries.searchsorted(rows)]
            labels = {
                "writer": [trial_set.writer] * len(rows),
                "references": [len(selected)] * len(rows),
                "row": rows.tolist(),
                "kind": [kind for kind, part in trial_set.questioned.items() for _ in part],
            }
            scored = score_trial_set(trial_set, set_costs, reference_costs[selected][:, selected])
            parts.append({**labels, **scored})
        return parts

    groups = group_trial_sets(trial_sets)
    for parts in map_threaded(score_writer, groups, len(groups), progress):
        for part in parts:
            for name, values in part.items():
                columns.setdefault(name, []).extend(values)
    table = pd.DataFrame(columns)
    return table if dataset.weights is None else repeat_by_weight(table, dataset.weights)


def repeat_by_weight(scores: Scores, weights: FloatArray) -> Scores:
    """Repeat each trial by the weight of its questioned image, so that all metrics are weighted.

    If the mean weight exceeds MAX_REPEATS, the weights are scaled down and rounded systematically.
    """
    trial_weights = np.where(scores["kind"] == "random", 1, weights[scores["row"].to_numpy(int)])
    if (trial_weights == 1).all():
        return scores
    totals = np.floor(np.cumsum(trial_weights * min(1, MAX_REPEATS / trial_weights.mean())) + 0.5)
    repeat_counts = np.diff(totals, prepend=0).astype(int)
    return scores.loc[scores.index.repeat(repeat_counts)].reset_index(drop=True)


def get_hardest_forgery_kind(scores: Scores) -> Forgeries:
    return "skilled" if (scores["kind"] == "skilled").any() else "random"


def get_used_reference_counts(scores: Scores) -> IndexArray:
    """Return the number of references behind each score, which excludes any duplicates."""
    return scores.get("used_references", scores["references"]).to_numpy(int)


class StoredScores(FrozenModel):
    """A table of scores as a step's artifact."""

    csv: str

    @classmethod
    def from_table(cls, scores: Scores) -> "StoredScores":
        return cls(csv=scores.to_csv(index=False))

    def to_table(self) -> Scores:
        return pd.read_csv(io.StringIO(self.csv), dtype={"writer": str})
