"""What the three protocols share: file order, sample selection and pair trials."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Manifest, Sample, Samples
from sigmodels.data.pairs import Pairs
from sigmodels.data.validation import group_entries_by_image
from sigmodels.errors import BadInputError
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.inference.scorer import Scorer
from sigmodels.types import BoolArray, FloatArray, FrozenModel, IndexArray

SamplesByWriter = dict[str, list[Sample]]


class PaperProtocol(FrozenModel):
    title: str
    kind: Literal["uncropped", "strokes"]
    unseen: bool
    """Whether the test writers are kept out of training."""

    @property
    def is_published(self) -> bool:
        return self.kind == "uncropped" and not self.unseen


class StoredPairs(FrozenModel):
    """`Pairs` as a step's artifact."""

    indices: tuple[tuple[int, int], ...]
    forged: tuple[bool, ...]

    @classmethod
    def from_pairs(cls, pairs: Pairs) -> "StoredPairs":
        return cls(indices=pairs.indices.tolist(), forged=pairs.forged.tolist())

    def to_pairs(self) -> Pairs:
        return Pairs(np.array(self.indices), np.array(self.forged))


def group_in_file_order(manifest: Manifest) -> SamplesByWriter:
    """Return each writer's distinct samples in natural file order, by which the papers split."""

    def get_natural_key(text: str) -> list[tuple[int, str]]:
        return [
            (len(digits), digits)
            for digits in (part.lstrip("0") for part in re.split(r"(\d+)", text))
        ]

    first_entries = [entries[0] for entries in group_entries_by_image(manifest).values()]
    writers: SamplesByWriter = {}
    for entry in sorted(
        first_entries,
        key=lambda entry: (get_natural_key(entry.writer), get_natural_key(entry.path)),
    ):
        sample = Sample(writer=entry.writer, label=entry.label, image=str(entry.image))
        writers.setdefault(entry.writer, []).append(sample)
    return writers


def split_by_label(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Return the genuine samples and the forged ones."""
    return [s for s in samples if s.label == "genuine"], [s for s in samples if s.label == "forged"]


def require_sample_counts(writers: SamplesByWriter, min_genuine: int, min_forged: int) -> None:
    for name, samples in writers.items():
        counts = [len(part) for part in split_by_label(samples)]
        if counts[0] < min_genuine or counts[1] < min_forged:
            raise BadInputError(
                f"This paper's protocol needs {min_genuine} genuine and {min_forged} forged "
                f"signatures of each writer, and {name} has {counts[0]} and {counts[1]}."
            )


def select_writers(writers: SamplesByWriter, names: list[str]) -> Samples:
    return Samples(samples=tuple(sample for name in names for sample in writers[name]))


def build_trials(
    writers: np.ndarray, indices: IndexArray, forged: BoolArray, scores: FloatArray
) -> Scores:
    kinds = np.where(forged, "forged", "genuine")
    return pd.DataFrame({"writer": writers, "row": indices, "kind": kinds, "score": scores})


def build_pair_trials(dataset: ImageDataset, pairs: Pairs, scores: FloatArray) -> Scores:
    questioned = pairs.indices[:, 1]
    return build_trials(dataset.writers[questioned], questioned, pairs.forged, scores)


def score_pairs(scorer: Scorer, dataset: ImageDataset, pairs: Pairs) -> FloatArray:
    """Return the (P,) scores of `pairs`, each with its first image as the only reference."""
    used, pairs = pairs.compact_indices()
    features = scorer.encode(dataset.pixels[used])
    scores = np.zeros(len(pairs))
    for reference in np.unique(pairs.indices[:, 0]):
        mask = pairs.indices[:, 0] == reference
        template = scorer.create_template(features[[reference]])
        scores[mask] = scorer.score(template, features[pairs.indices[mask, 1]])
    return scores
