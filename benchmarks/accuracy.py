"""The error rates of the served verdict, on the writers that a model was not fitted on."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus import DATASET_TITLES, STORE, load_test_corpus
from benchmarks.tables import print_header, print_row
from sigmodels.evaluation.assessment import exclude_seen_writers
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from sigmodels.evaluation.metrics.intervals import estimate_eer_difference
from sigmodels.evaluation.metrics.trials import Scores
from sigmodels.evaluation.served_trials import run_served_trials
from sigmodels.inference.loader import load_model
from sigmodels.inference.model import VerificationModel
from sigmodels.inference.starter import load_starter

REFERENCE_COUNTS = 1, 5


def run_unseen_trials(
    models: Sequence[VerificationModel], name: str, counts: Sequence[int] = REFERENCE_COUNTS
) -> list[Scores]:
    """Return each model's verdicts on the writers of data set `name` that none of them has seen."""
    scans = exclude_seen_writers(load_test_corpus(name).scans, *(model.bundle for model in models))
    tables = run_served_trials(models, scans, STORE, counts)
    return [
        decide_trials(table, model.bundle.rule) for table, model in zip(tables, models, strict=True)
    ]


def print_rates(name: str, trials: Scores, starter_trials: Scores) -> None:
    for count in REFERENCE_COUNTS:
        selected = trials["references"] == count
        rates = measure_performance(trials[selected])[0].to_measured_rates()
        difference = estimate_eer_difference(trials[selected], starter_trials[selected], "skilled")
        print_row(
            f"{DATASET_TITLES[name]}, {rates.writers}",
            count,
            rates.eer,
            "" if trials is starter_trials else f"{difference:+.1f}",
            rates.false_accept,
            rates.false_reject,
            rates.review,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, nargs="?", help="The default is the starter.")
    bundle = parser.parse_args().bundle
    models = [load_model(bundle), load_starter()] if bundle else [load_starter()]
    columns = "Skilled EER", "Difference from the starter", "Skilled accepted", "Genuine refused"
    print_header("Writers", "References", *columns, "Genuine to review")
    for name in DATASET_TITLES:
        tables = run_unseen_trials(models, name)
        print_rates(name, tables[0], tables[-1])


if __name__ == "__main__":
    main()
