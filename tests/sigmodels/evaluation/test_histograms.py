"""Results from the sites' histograms, compared with those from all their trials."""

import numpy as np
import pandas as pd
import pytest

from sigmodels.evaluation.calibration.fit import LimitsConfig, fit_rule, fit_thresholds
from sigmodels.evaluation.calibration.histograms import (
    build_histograms,
    fit_histogram_calibration,
    merge_statistics,
    pool_site_rates,
)
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from tests.support.scores import make_normal_scores


@pytest.fixture(params=range(3))
def sites(request):
    tables = [
        make_normal_scores(3 * request.param + index, writers, 20, separation, 0.5, counts=(1, 5))
        for index, (writers, separation) in enumerate([(12, 2.0), (30, 3.0), (20, 2.5)])
    ]
    return [
        table.assign(writer=f"{index}/" + table["writer"], row=table["row"] * 3 + index)
        for index, table in enumerate(tables)
    ]


def test_histograms_give_the_same_rule_as_the_trials(sites):
    histograms = [histogram for site in sites for histogram in build_histograms(site)]
    calibration = fit_histogram_calibration(histograms)
    rule = fit_thresholds(calibration, merge_statistics(histograms), LimitsConfig())
    expected = fit_rule(pd.concat(sites), LimitsConfig())
    assert calibration.ratio_bounds == expected.calibration.ratio_bounds
    for entry, expected_entry in zip(rule.thresholds, expected.thresholds, strict=True):
        assert dict(entry) == pytest.approx(dict(expected_entry), abs=0.002)
        assert np.allclose(
            calibration.compute_log10_ratios(np.arange(3), entry.references),
            expected.calibration.compute_log10_ratios(np.arange(3), entry.references),
            atol=0.002,
        )


def test_pooled_site_rates_equal_those_of_all_trials(sites):
    rule = fit_rule(pd.concat(sites), LimitsConfig())

    def measure_rates(scores):
        performances = measure_performance(decide_trials(scores, rule))
        return [performance.to_measured_rates() for performance in performances]

    pooled = pool_site_rates([(build_histograms(site), measure_rates(site)) for site in sites])
    for rates, expected_rates in zip(pooled, measure_rates(pd.concat(sites)), strict=True):
        assert rates.writers == expected_rates.writers == 62
        for name in "eer", "false_accept", "false_reject", "review":
            actual = getattr(rates, name)
            expected = getattr(expected_rates, name)
            assert actual.value == pytest.approx(expected.value, abs=0.1)
            assert 0.5 < (actual.high - actual.low) / (expected.high - expected.low) < 2.5
