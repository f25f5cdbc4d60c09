"""Training sets and scoring that the benchmarks share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pandas as pd

from benchmarks.corpus import Corpus, load_corpus
from sigmodels.data.dataset import ImageDataset
from sigmodels.evaluation.audits.synthetic_dataset import build_synthetic_dataset
from sigmodels.evaluation.metrics.trials import Scores, score_trials
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.scorer import Scorer
from sigmodels.synthetic.training_writers import SyntheticWritersConfig
from sigmodels.verifiers.base import TrainingSet
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.variants import TrainingVariant

FOLD_COUNT = 5
TRIALS = EvaluationConfig(references=(1, 5))
FEATURE_STORE = FeatureStore()
AS_SCANNED = "as scanned"


def create_baseline() -> Scorer:
    """Return the starter's matcher, with its features in the shared store."""
    return MatcherTrainer(MatcherConfig(steps=0)).export(FEATURE_STORE)


@cache
def load_synthetic_dataset() -> ImageDataset:
    return build_synthetic_dataset(SyntheticWritersConfig(), OUTLINE_PREPROCESSING, 0)[0]


def build_training_set(
    variant: TrainingVariant, real: Corpus, generated: ImageDataset | None = None
) -> TrainingSet:
    dataset = real.dataset
    if "generated" in variant.extra_sets:
        assert generated
        dataset += generated
    if "synthetic" in variant.extra_sets:
        dataset += load_synthetic_dataset()
    datasets = {writer: writer.partition("/")[0] for writer in dataset.indices_by_writer}
    return replace(variant.create_training_set(dataset, datasets), feature_store=FEATURE_STORE)


def load_generator_corpus() -> Corpus:
    """Return three fifths of CEDAR, the fraction that a run trains its generator on."""
    cedar = load_corpus("cedar")
    held_out = Corpus.from_parts(cedar.select_fold(index, FOLD_COUNT) for index in (0, -1))
    return cedar.exclude_writers(held_out)


def score_scanner_conditions(
    scorer: Scorer, dataset: ImageDataset, counts: Sequence[int]
) -> Scores:
    """Score trials as scanned and after a bitonal scanner, which the column `scanner` names."""
    bitonal = dataset.pixels if dataset.bitonal is None else dataset.bitonal
    tables = {
        AS_SCANNED: score_trials(scorer, dataset, counts),
        "questioned in 1 bit": score_trials(
            scorer, dataset, counts, questioned=bitonal, impostor_count=0
        ),
        "all in 1 bit": score_trials(
            scorer, replace(dataset, pixels=bitonal), counts, impostor_count=0
        ),
    }
    labelled = (table.assign(scanner=name) for name, table in tables.items())
    return pd.concat(labelled, ignore_index=True)
