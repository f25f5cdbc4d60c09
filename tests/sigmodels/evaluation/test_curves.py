"""pyeer, scikit-learn and the Netherlands Forensic Institute's lir are the test oracles."""

import lir.metrics
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lir.data.models import LLRData
from pyeer.eer_stats import calculate_roc, get_eer_values
from sklearn.metrics import roc_curve

from sigmodels.evaluation.metrics.curves import compute_det_curve, compute_eer
from sigmodels.evaluation.metrics.intervals import Bootstrap
from tests.support.scores import make_normal_scores, split_by_kind


@given(st.integers(0, 1000), st.floats(0.2, 4))
def test_eer_matches_pyeer(seed, separation):
    genuine, forged = split_by_kind(make_normal_scores(seed, separation=separation))
    _, false_accept, false_reject = calculate_roc(genuine.tolist(), forged[:250].tolist())
    _, low, high, _ = get_eer_values(false_accept, false_reject)
    assert low - 1e-9 <= compute_eer(genuine, forged[:250]) <= high + 1 / 250


def test_det_curve_matches_scikit_learn_on_tied_scores():
    genuine, forged = (scores.round() for scores in split_by_kind(make_normal_scores()))
    labels = np.arange(800) < 400
    false_accept, true_accept, _ = roc_curve(
        labels, np.concatenate([genuine, forged]), drop_intermediate=False
    )
    expected = [false_accept[::-1], 1 - true_accept[::-1]]
    assert np.allclose(compute_det_curve(genuine, forged), expected)


@pytest.mark.parametrize(("genuine", "forged", "eer"), [(1, 1, 0.5), (2, 1, 0), (1, 2, 1)])
def test_eer_of_constant_scores(genuine, forged, eer):
    assert compute_eer(np.full(3, genuine), np.full(5, forged)) == eer


def test_cllr_matches_lir():
    scores = make_normal_scores().iloc[30:]
    labels = (scores["kind"] == "genuine").to_numpy(dtype=int)
    expected = lir.metrics.cllr(LLRData(features=scores["score"].to_numpy(), labels=labels))
    assert Bootstrap(scores, "skilled").resample_cllr()[0] == pytest.approx(expected)
