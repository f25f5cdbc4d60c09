from collections import Counter

import numpy as np
import pytest

from sigmodels.evaluation.metrics.trials import sample_trial_sets, score_trials
from sigmodels.inference.starter import load_untrained_matcher
from tests.support.signatures import make_dataset


def test_trial_kinds_hold_the_right_images():
    dataset = make_dataset()
    for trial_set in sample_trial_sets(dataset, [1, 3], 4):
        rows = dataset.indices_by_writer[trial_set.writer]
        assert sorted([*trial_set.references, *trial_set.questioned["genuine"]]) == list(
            rows.genuine
        )
        assert list(trial_set.questioned["skilled"]) == list(rows.forged)
        impostors = dataset[trial_set.questioned["random"]]
        assert len(impostors) == 15
        assert trial_set.writer not in impostors.writers
        assert not impostors.forged.any()


def test_trial_set_needs_one_genuine_signature_beyond_its_references():
    trial_sets = sample_trial_sets(make_dataset(), [1, 4, 5], 10)
    assert Counter(len(trial_set.references) for trial_set in trial_sets) == {1: 40, 4: 40}


@pytest.mark.parametrize("is_shifted", [False, True])
def test_trial_scores_equal_template_scores(is_shifted):
    matcher = load_untrained_matcher()
    dataset = make_dataset()
    questioned = np.roll(dataset.pixels, 2, axis=2) if is_shifted else None
    features = matcher.encode(dataset.pixels)
    query_features = matcher.encode(questioned) if is_shifted else features
    expected = [
        matcher.score(
            matcher.create_template(features[trial_set.references].quantize()),
            query_features[trial_set.rows],
        )
        for trial_set in sample_trial_sets(dataset, [1, 3], 2)
    ]
    scores = score_trials(matcher, dataset, [1, 3], 2, questioned=questioned)
    assert np.allclose(scores["score"], np.concatenate(expected), atol=1e-4)
