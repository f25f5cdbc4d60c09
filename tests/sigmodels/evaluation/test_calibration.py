import math

import numpy as np
import pandas as pd
import pytest
from lir.algorithms.logistic_regression import LogitCalibrator
from scipy.stats import norm

from pipelines.config import TrainingConfig
from pipelines.settings import build_settings
from sigmodels.evaluation.calibration.anchoring import fit_anchored_rule
from sigmodels.evaluation.calibration.cross_validation import CrossValidation
from sigmodels.evaluation.calibration.fit import (
    LimitsConfig,
    calibrate_scores,
    fit_calibration,
    fit_rule,
)
from sigmodels.evaluation.calibration.score_statistics import compute_score_statistics
from sigmodels.evaluation.metrics.error_rates import decide_trials, measure_performance
from sigmodels.evaluation.recalibration import check_rate_limits
from sigmodels.evaluation.selection.model_comparison import PromotionPolicy
from sigmodels.inference.decision_rule import Population
from sigmodels.inference.policy import decide_signature
from sigmodels.inference.reasons import ReasonCode
from sigmodels.inference.starter import load_starter_bundle
from tests.support.scores import make_normal_scores

PROBES = np.array([-1.0, 0, 1])
POPULATION = Population(
    false_accept_percent=5, false_reject_percent=4, starter_rule=load_starter_bundle().rule
)


def fit_anchored(scores, starter_scores, anchor, **limits):
    statistics = map(compute_score_statistics, (scores, starter_scores))
    return fit_anchored_rule(fit_calibration(scores), *statistics, anchor, LimitsConfig(**limits))


def rescale_scores(scores):
    return scores.assign(score=scores["score"] / 7 + 3)


def compute_false_accepts(scores, rule):
    trials = decide_trials(scores, rule)
    return trials["accepted"][trials["kind"] == "skilled"].mean()


def make_heavy_tailed_scores(seed):
    """One signature in twenty scores like the other class, which a normal fit underestimates."""
    scores = make_normal_scores(seed, writers=30, separation=8, counts=(1, 5))
    return scores.assign(score=scores["score"].where(scores["row"] % 20 > 0, -scores["score"]))


def test_ratios_match_lir_logistic_calibration():
    scores = make_normal_scores(writers=200, separation=2).iloc[30:]
    labels = (scores["kind"] == "genuine").to_numpy(dtype=int)
    expected = LogitCalibrator(C=1e6).fit(scores["score"].to_numpy(), labels).transform(PROBES)
    assert np.allclose(fit_calibration(scores).compute_log10_ratios(PROBES, 1), expected, atol=0.01)


def test_more_references_give_stronger_evidence_up_to_the_fitted_count():
    separations = {1: 1.5, 9: 3}
    parts = [
        make_normal_scores(writers=200, separation=separation, counts=[count])
        for count, separation in separations.items()
    ]
    calibration = fit_calibration(pd.concat(parts))
    ratios = {count: calibration.compute_log10_ratios(PROBES, count) for count in (1, 4, 9, 40)}
    for count, separation in separations.items():
        assert np.allclose(ratios[count], separation * PROBES / math.log(10), rtol=0.05, atol=0.05)
    assert ratios[1][2] < ratios[4][2] < ratios[9][2] == ratios[40][2]


def test_thresholds_keep_their_limits_on_new_writers_with_the_stated_confidence():
    true_rates = []
    for seed in range(40):
        scores = make_normal_scores(seed, writers=11, samples_per_kind=24, writer_spread=0.5)
        rule = fit_rule(scores, LimitsConfig(population_shift=0))
        accept_score = rule.calibration.compute_score(rule.thresholds[0].accept, 1)
        true_rates.append(norm.sf(accept_score, -1.5, 1.25**0.5))
    assert np.mean(true_rates) < 0.02
    assert 0.6 <= np.mean(np.array(true_rates) <= 0.02) < 1


def test_too_few_signatures_set_no_threshold():
    rule = fit_rule(make_normal_scores(writers=4, samples_per_kind=5, separation=9), LimitsConfig())
    assert {rule.classify_ratio(ratio, 1) for ratio in (-9, 9)} == {"review"}


def test_nothing_is_accepted_without_skilled_forgeries():
    rule = fit_rule(make_normal_scores().replace("skilled", "random"), LimitsConfig())
    assert (rule.classify_ratio(9, 1), rule.classify_ratio(-9, 1)) == ("review", "forged")


def test_table_verdicts_equal_the_policy_on_each_trial():
    scores = make_normal_scores(counts=(1, 5)).reset_index(drop=True)
    rule = fit_rule(scores, LimitsConfig())
    scores.loc[:11, "score"] = [math.nan, math.inf, -math.inf] * 4
    flag_sets = [frozenset(), *(frozenset({code}) for code in ReasonCode)]
    flags = [flag_sets[index % len(flag_sets)] for index in scores.index]
    trials = decide_trials(scores.assign(flags=flags, used_references=1 + scores.index % 5), rule)
    expected = [
        decide_signature(trial["score"], trial["used_references"], trial["flags"], rule)
        for trial in trials.to_dict("records")
    ]
    verdicts = np.select([trials["accepted"], trials["rejected"]], ["genuine", "forged"], "review")
    assert verdicts.tolist() == expected
    assert expected[:3] == ["review"] * 3


def test_without_skilled_forgeries_a_rescaled_model_gets_the_starter_ratios():
    starter_scores = make_normal_scores(counts=(1, 5))
    anchor = fit_rule(starter_scores, LimitsConfig())
    scores = rescale_scores(starter_scores)
    rule = fit_anchored(scores.replace("skilled", "random"), starter_scores, anchor)
    expected = calibrate_scores(starter_scores, anchor.calibration)["score"]
    assert np.allclose(calibrate_scores(scores, rule.calibration)["score"], expected)


def test_poor_forgers_loosen_the_thresholds_only_for_their_own_population():
    general = make_normal_scores(writers=200, counts=(1, 5))
    anchor = fit_rule(general, LimitsConfig())
    poor = make_normal_scores(1, counts=(1, 5))
    poor["score"] -= np.where(poor["kind"] == "skilled", 3, 0)
    anchored, unanchored = (
        compute_false_accepts(
            rescale_scores(general),
            fit_anchored(rescale_scores(poor), poor, anchor, own_population=own_population),
        )
        for own_population in (False, True)
    )
    assert anchored < 0.02 < 0.2 < unanchored


def test_good_forgers_tighten_the_starter_thresholds():
    anchor = fit_rule(make_normal_scores(writers=200), LimitsConfig())
    good = make_normal_scores(1)
    good["score"] += np.where(good["kind"] == "skilled", 1.5, 0)
    assert compute_false_accepts(good, fit_anchored(good, good, anchor)) < 0.03


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("confidence=0.9", (5, 4, 0)),
        ("false_accept_percent=2", (2, 4, 0)),
        ("false_reject_percent=2", (5, 2, 0)),
        ("population_shift=1.3", (5, 4, 1.3)),
    ],
)
def test_explicit_limit_overrides_the_champion_even_if_it_equals_the_default(setting, expected):
    config = build_settings(TrainingConfig, [], [f"evaluation.limits.{setting}"])
    stored = TrainingConfig.model_validate_json(config.model_dump_json())
    limits = stored.evaluation.limits.with_population(POPULATION)
    assert (limits.max_false_accept, limits.max_false_reject, limits.effective_shift) == expected


@pytest.mark.parametrize(("format_version", "expected"), [(2, 5), (3, 2)])
def test_promotion_uses_the_limit_that_the_bundle_was_fitted_to(format_version, expected):
    fields = {"format_version": format_version, "population": POPULATION}
    policy = PromotionPolicy(evaluation={"limits": {"false_accept_percent": 2}})
    assert (
        policy.get_false_accept_limit(load_starter_bundle().model_copy(update=fields)) == expected
    )


def test_cross_validation_calibrates_no_writer_on_their_own_scores():
    scores = make_normal_scores()
    limits = LimitsConfig(own_population=True)
    is_outlier = (scores["writer"] == "3") & (scores["kind"] == "skilled")
    scores.loc[is_outlier, "score"] = 2.5
    _, before = CrossValidation(scores).fit_rule(limits)
    scores.loc[is_outlier, "score"] = 9
    _, after = CrossValidation(scores).fit_rule(limits)
    is_unchanged = before["score"] == after["score"]
    assert is_unchanged[(scores["writer"] == "3") & ~is_outlier].all()
    assert is_unchanged.mean() < 0.25


def test_thresholds_are_tightened_until_the_cross_validated_rates_keep_the_limits():
    scores = make_heavy_tailed_scores(0)
    limits = LimitsConfig(own_population=True)
    untightened = measure_performance(decide_trials(scores, fit_rule(scores, limits)))
    checks = list(check_rate_limits(untightened, limits))
    assert [check.passed for check in checks] == [False, False]
    assert "above the limit of 2%" in checks[0].finding

    rule, decisions = CrossValidation(scores).fit_rule(limits)
    performances = measure_performance(decisions)
    assert [check.passed for check in check_rate_limits(performances, limits)] == [True, True]
    for performance in performances:
        assert performance.primary_rates.false_accept_percent.value == pytest.approx(2)
        assert performance.primary_rates.false_reject_percent.value == pytest.approx(2)
    new_rates = [compute_false_accepts(make_heavy_tailed_scores(seed), rule) for seed in (1, 2, 3)]
    # Two standard errors of a 2% quantile of 600 forgeries. Untightened, the rate is 5%.
    assert np.mean(new_rates) == pytest.approx(0.02, abs=2 * (0.02 * 0.98 / 600) ** 0.5)


def test_reference_count_with_few_trials_inherits_the_previous_thresholds():
    scores = make_normal_scores(counts=(1, 12))
    sparse = scores[(scores["references"] == 1) | scores["writer"].isin(["0", "1"])]
    one, twelve = fit_rule(sparse, LimitsConfig()).thresholds
    assert (twelve.accept, twelve.reject) == (one.accept, one.reject)
    assert one.reject < 0 < one.accept
