"""The skilled EER of the trained matcher in five folds of writers, with and without 1-bit scans."""

import argparse
from collections.abc import Sequence

from benchmarks.corpus import DATASET_TITLES, Corpus, load_test_corpus, load_tuning_corpus
from benchmarks.folds import (
    FEATURE_STORE,
    FOLD_COUNT,
    TRIALS,
    build_training_set,
    create_baseline,
    score_scanner_conditions,
)
from benchmarks.tables import concatenate_trials, print_header, print_row
from sigmodels.evaluation.metrics.intervals import Bootstrap, estimate_eer_difference
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.evaluation.selection.cross_fitting import CrossFitter
from sigmodels.inference.scorer import Scorer
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.variants import VARIANTS, TrainingVariant


def load_test_fold(name: str, fold: int) -> Corpus:
    return load_test_corpus(name).select_fold(fold, FOLD_COUNT)


def train_fold(variant: TrainingVariant, names: Sequence[str], fold: int) -> Scorer:
    """Cross-fit a matcher as a run does, on the data sets `names` without their test fold."""
    corpus = Corpus.from_parts(
        load_tuning_corpus(name).exclude_writers(load_test_fold(name, fold)) for name in names
    )
    training = build_training_set(variant, corpus)
    fitter = CrossFitter(training, corpus.limit_signatures().dataset, TRIALS, 0, TrainingContext())
    return fitter.fit_and_validate(MatcherConfig(), validation=()).verifier.export(FEATURE_STORE)


def score_folds(scorers: Sequence[Scorer], name: str) -> Scores:
    tables = [
        score_scanner_conditions(scorer, load_test_fold(name, fold).dataset, TRIALS.references)
        for fold, scorer in enumerate(scorers)
    ]
    return concatenate_trials(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", choices=DATASET_TITLES, help="The training data.")
    choices = [name for name, variant in VARIANTS.items() if "generated" not in variant.extra_sets]
    parser.add_argument("--variant", choices=choices, default="invented")
    arguments = parser.parse_args()
    variant = VARIANTS[arguments.variant]
    scorers = [train_fold(variant, arguments.datasets, fold) for fold in range(FOLD_COUNT)]
    print_header("Data", "References", "Skilled EER", "Difference from the starter")
    for name, title in DATASET_TITLES.items():
        baseline = score_folds([create_baseline()] * FOLD_COUNT, name)
        groups = score_folds(scorers, name).groupby(["scanner", "references"], sort=False)
        for (scanner, count), trials in groups:
            eer = Bootstrap(trials, "skilled").estimate_eer_percent()
            difference = estimate_eer_difference(trials, baseline.loc[trials.index], "skilled")
            print_row(f"{title}, {scanner}", count, eer, f"{difference:+.1f}")


if __name__ == "__main__":
    main()
