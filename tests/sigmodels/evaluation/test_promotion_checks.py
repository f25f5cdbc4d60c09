"""The promotion checks, on trials with known error rates."""

import numpy as np
import pandas as pd
import pytest

from sigmodels.data.manifest import Sample, Samples
from sigmodels.evaluation.selection.gate import check_no_regression
from sigmodels.evaluation.selection.promotion_checks import (
    ModelComparison,
    PromotionConfig,
    check_data_sufficiency,
    decide_promotion,
)
from sigmodels.inference.decision_rule import Thresholds
from sigmodels.inference.starter import load_starter_bundle
from tests.support.scores import make_normal_scores

RULE = load_starter_bundle().rule


def make_decisions(separation, seed, writers=20, random_separation=8.0):
    """Return the decisions of a calibrated model that accepts about 1% of skilled forgeries."""
    skilled = make_normal_scores(seed, writers, separation=separation, counts=(1, 5))
    forgeries = skilled[skilled["kind"] == "skilled"]
    impostors = forgeries.assign(
        kind="random",
        row=-1 - forgeries["row"],
        score=forgeries["score"] + (separation - random_separation) / 2,
    )
    trials = pd.concat([skilled, impostors], ignore_index=True)
    accepted = trials["score"] > 2.33 - separation / 2
    rejected = ~accepted & (trials["score"] < separation / 2 - 2.33)
    ratios = trials["score"] * separation / np.log(10)
    return trials.assign(score=ratios, accepted=accepted, rejected=rejected)


def set_false_accepts(trials, percent):
    skilled = trials["score"][trials["kind"] == "skilled"]
    accepted = trials["score"] > skilled.quantile(1 - percent / 100)
    return trials.assign(accepted=accepted, rejected=trials["rejected"] & ~accepted)


def list_failures(challenger, incumbent, is_first=False, get_dataset=lambda _: "all", rule=RULE):
    datasets = {writer: get_dataset(int(writer)) for writer in challenger["writer"].unique()}
    comparison = ModelComparison(challenger, incumbent, challenger, datasets, "it", is_first, rule)
    promotion = decide_promotion(comparison, 2, PromotionConfig())
    failures = [check.name for check in promotion.checks if not check.passed]
    assert promotion.outcome == ("refused" if failures else "promoted")
    return failures


def test_only_a_better_model_is_promoted():
    weak = make_decisions(2.5, 1)
    strong = make_decisions(3.5, 2)
    assert list_failures(strong, weak) == []
    assert "cllr" in list_failures(weak, strong)
    assert list_failures(strong, strong) == ["cllr"]


@pytest.mark.parametrize("writers", [6, 20])
def test_equal_model_wins_no_more_often_than_the_confidence_allows(writers):
    pairs = [[make_decisions(3, 2 * seed + i, writers) for i in (0, 1)] for seed in range(60)]
    assert np.mean(["cllr" not in list_failures(*pair) for pair in pairs]) <= 0.15


def test_first_model_needs_only_to_be_no_worse_than_the_starter():
    starter = make_decisions(3, 1)
    assert list_failures(starter, starter, is_first=True) == []
    assert "cllr" in list_failures(make_decisions(2, 2), starter, is_first=True)


def test_regression_on_one_dataset_fails_despite_an_overall_gain():
    strong = make_decisions(4.5, 1)
    mixed = strong.where(strong["writer"].astype(int) >= 3, make_decisions(1.5, 2))
    failures = list_failures(
        mixed, make_decisions(2.5, 3), get_dataset=lambda writer: "small" if writer < 3 else "large"
    )
    assert failures == ["data set small"]


def test_regression_on_random_forgeries_fails_despite_a_gain_on_skilled_ones():
    challenger = make_decisions(3.5, 1, random_separation=0)
    assert list_failures(challenger, make_decisions(2.5, 2)) == ["random"]


@pytest.mark.parametrize("is_first", [False, True])
def test_thresholds_that_break_the_false_accept_limit_fail(is_first):
    lenient = make_decisions(3.5, 1).assign(accepted=lambda trials: trials["score"] > -1)
    assert list_failures(lenient, make_decisions(2.5, 2), is_first) == ["false accepts"]


def test_false_accept_limit_applies_even_if_the_starter_breaks_it():
    starter = set_false_accepts(make_decisions(2.5, 1), 10)
    challenger = set_false_accepts(make_decisions(3, 1), 10)
    assert list_failures(challenger, starter, is_first=True) == ["false accepts"]


@pytest.mark.parametrize(("incumbent_percent", "expected"), [(2, []), (0.1, ["false accepts"])])
def test_rate_near_the_limit_fails_if_the_incumbent_is_clearly_lower(incumbent_percent, expected):
    challenger = set_false_accepts(make_decisions(3.5, 1), 2.3)
    incumbent = set_false_accepts(make_decisions(2.5, 2), incumbent_percent)
    assert list_failures(challenger, incumbent, is_first=True) == expected


@pytest.mark.parametrize(("accept", "reject"), [(None, None), (None, -1), (1, None)])
def test_missing_threshold_fails_promotion_and_the_gate(accept, reject):
    thresholds = (Thresholds(references=1, accept=accept, reject=reject),)
    rule = RULE.model_copy(update={"thresholds": thresholds})
    trials = make_decisions(3, 1)
    assert list_failures(trials, trials, is_first=True, rule=rule) == ["thresholds"]
    assert check_no_regression(trials, RULE, trials, "it").passed
    assert "cannot decide" in check_no_regression(trials, rule, trials, "it").finding


def test_more_review_passes_only_with_fewer_errors():
    incumbent = make_decisions(3.5, 1)
    is_reviewed = (incumbent["kind"] == "genuine") & (incumbent["score"] < 3)
    strict = incumbent.assign(accepted=incumbent["accepted"] & ~is_reviewed)
    assert list_failures(strict, incumbent, is_first=True) == ["review"]
    assert not check_no_regression(strict, RULE, incumbent, "it").passed
    assert list_failures(strict, set_false_accepts(incumbent, 10), is_first=True) == []


def test_too_little_data_names_what_to_add():
    def check_counts(writer_count, forged_count):
        labels = ["genuine"] * 2 + ["forged"] * forged_count
        scans = Samples.from_samples(
            Sample(writer=str(writer), label=label, image=f"{writer}-{number}")
            for writer in range(writer_count)
            for number, label in enumerate(labels)
        )
        return check_data_sufficiency(scans, "it", PromotionConfig())

    assert check_counts(8, 5) is None
    assert "takes 2 more such writers." in check_counts(4, 20).reason
    assert "takes 16 more skilled forgeries." in check_counts(8, 3).reason
    assert check_counts(50, 0).outcome == "too_little_data"
