"""Whether thresholds that are fitted to half of a data set's writers hold on the other half."""

from benchmarks.accuracy import REFERENCE_COUNTS
from benchmarks.corpus import DATASET_TITLES, STORE, load_corpus
from benchmarks.tables import concatenate_trials, print_header, print_row
from sigmodels.evaluation.calibration.fit import LimitsConfig, fit_rule
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from sigmodels.evaluation.served_trials import run_served_trials
from sigmodels.inference.starter import load_starter


def main() -> None:
    starter = load_starter()
    limits = LimitsConfig(own_population=True)
    print_header("Data", "References", "Skilled accepted", "Genuine refused", "Genuine to review")
    for name in "cedar", "dutch":
        halves = (load_corpus(name).select_fold(index, 2).scans for index in (0, 1))
        scores = [run_served_trials([starter], half, STORE, REFERENCE_COUNTS)[0] for half in halves]
        verdicts = [
            decide_trials(test_scores, fit_rule(fit_scores, limits))
            for test_scores, fit_scores in zip(scores, reversed(scores), strict=True)
        ]
        for performance in measure_performance(concatenate_trials(verdicts)):
            rates = performance.to_measured_rates()
            cells = rates.false_accept, rates.false_reject, rates.review
            print_row(DATASET_TITLES[name], performance.references, *cells)


if __name__ == "__main__":
    main()
