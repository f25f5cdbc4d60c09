"""The coverage of the intervals, by simulation with known error rates."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from sigmodels.evaluation.metrics import intervals
from sigmodels.evaluation.metrics.curves import compute_log_loss_bits
from sigmodels.evaluation.metrics.intervals import Bootstrap, estimate_eer_difference
from sigmodels.inference.measurements import Estimate
from tests.support.scores import make_normal_scores

SIMULATIONS = 100
MIN_COVERAGE = 0.89
"""A method with 95% coverage falls below this with a probability under 0.005."""


@pytest.fixture(autouse=True)
def reduce_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)
    monkeypatch.setattr(intervals, "SCORE_BINS", 200)


def compute_coverage(estimates, true_value):
    return np.mean([estimate.low <= true_value <= estimate.high for estimate in estimates])


@pytest.mark.parametrize("writers", [6, 12, 50])
@pytest.mark.parametrize(("error_rate", "spread"), [(0.002, 0), (0.01, 1), (0.1, 0.3), (0.1, 1)])
def test_intervals_cover_the_true_rates(writers, error_rate, spread):
    separation = -2 * norm.ppf(error_rate) * (1 + spread**2) ** 0.5
    estimates = []
    for seed in range(SIMULATIONS):
        trials = Bootstrap(make_normal_scores(seed, writers, 15, separation, spread), "skilled")
        estimates.append(
            [
                trials.estimate_eer_percent(),
                trials.estimate_percent(trials.scores > 0, trials.forged),
                trials.estimate_percent(trials.scores > 0, trials.genuine),
                trials.estimate_cllr(),
            ]
        )
    population = np.random.default_rng(0).normal(separation / 2, (1 + spread**2) ** 0.5, 10**6)
    percent = 100 * error_rate
    true_values = percent, percent, 100 - percent, compute_log_loss_bits(population).mean()
    coverages = list(map(compute_coverage, zip(*estimates, strict=True), true_values))
    assert min(coverages) >= MIN_COVERAGE, coverages


@pytest.mark.parametrize("writers", [6, 12, 50])
@pytest.mark.parametrize("separations", [(3, 2), (8, 7)])
def test_paired_interval_covers_the_true_difference(writers, separations):
    first, second = (100 * norm.cdf(-separation / 2 / 2**0.5) for separation in separations)
    estimates = [
        estimate_eer_difference(
            *(make_normal_scores(seed, writers, 15, separation, 1) for separation in separations),
            "skilled",
        )
        for seed in range(SIMULATIONS)
    ]
    assert compute_coverage(estimates, first - second) >= MIN_COVERAGE


def test_interval_is_binomial_with_one_signature_per_writer():
    scores = make_normal_scores(writers=400, samples_per_kind=1, separation=20)
    expected = 100 * binomtest(0, 400).proportion_ci().high
    estimate = Bootstrap(scores, "skilled").estimate_eer_percent()
    assert estimate.high == pytest.approx(expected, rel=0.02)


def test_interval_is_not_much_wider_than_binomial_for_independent_trials():
    trials = Bootstrap(make_normal_scores(writers=50, separation=2.56), "skilled")
    estimate = trials.estimate_percent(trials.scores > 0, trials.forged)
    exact = binomtest(round(10 * estimate.value), 1000).proportion_ci()
    assert estimate.high - estimate.low < 1.4 * 100 * (exact.high - exact.low)


@pytest.mark.parametrize("error_count", [0, 1, 119, 120])
def test_interval_is_wide_at_extreme_error_counts(error_count):
    trials = Bootstrap(make_normal_scores(writers=6), "skilled")
    estimate = trials.estimate_percent(trials.forged.cumsum() <= error_count, trials.forged)
    assert estimate.high - estimate.low > 100 * binomtest(0, 120).proportion_ci().high


def test_formatting_adds_a_decimal_to_distinguish_the_bounds():
    assert f"{Estimate(value=100, low=99.7, high=100):.0f}" == "100.0 (99.7 to 100.0)"


def test_paired_interval_detects_a_gain_that_separate_intervals_miss():
    worse = make_normal_scores(writers=12, writer_spread=1.5)
    better = worse.assign(score=worse["score"] + np.where(worse["kind"] == "genuine", 0.6, 0))
    first, second = (
        Bootstrap(table, "skilled").estimate_eer_percent() for table in (better, worse)
    )
    assert first.high > second.value
    assert estimate_eer_difference(better, worse, "skilled").high < 0
