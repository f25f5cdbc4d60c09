"""The contract of every registered verifier."""

import pickle

import numpy as np
import pytest

from sigmodels.evaluation.metrics.curves import compute_eer
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.registry import VERIFIERS, load_verifier
from sigmodels.verifiers.variants import DISTORTED, REAL
from tests.support.resuming import assert_resumes_exactly
from tests.support.signatures import make_dataset

SETTINGS = {
    "pair_classifier": {"steps": 200},
    "siamese": {
        "side_px": 128,
        "pairs": 2000,
        "hard_share": 0,
        "frozen_learning_rate": 1e-3,
        "tuning_epochs": 0,
    },
}


def create_short_config(verifier_class, steps):
    if verifier_class.kind == "siamese":
        return verifier_class.Config(side_px=32, pairs=20, frozen_epochs=2, tuning_epochs=steps - 2)
    return verifier_class.Config(steps=steps)


@pytest.fixture(scope="module", params=VERIFIERS.values(), ids=VERIFIERS)
def verifier_class(request):
    return request.param


@pytest.fixture(scope="module")
def verifier(verifier_class):
    config = verifier_class.Config(**SETTINGS.get(verifier_class.kind, {"steps": 10}))
    dataset = make_dataset(writers=8)
    if verifier_class.kind == "siamese":
        # Its dense layers overfit a few writers, and it trains on random forgeries only if there
        # are no skilled ones.
        dataset = make_dataset(writers=36, genuine=4, forged=0)
    return verifier_class.fit(REAL.create_training_set(dataset), config, 0, TrainingContext())


def compute_scores(scorer, references, questioned):
    features = scorer.encode(make_dataset().pixels)
    return scorer.score(scorer.create_template(features[references]), features[questioned])


def test_it_separates_unseen_writers(verifier):
    dataset = make_dataset(writers=12, forged=0, first=40)
    trials = score_trials(verifier.export(), dataset, [3], repeats=3)
    genuine, random = (trials["score"][trials["kind"] == kind] for kind in ("genuine", "random"))
    assert compute_eer(genuine.to_numpy(), random.to_numpy()) < 0.2


def test_a_score_is_independent_of_reference_order_and_batch(verifier):
    batch_scores = compute_scores(verifier.export(), [0, 1, 2], [3, 6, 9])
    assert np.allclose(
        compute_scores(verifier.export(), [2, 0, 1], [6]), batch_scores[1], atol=1e-4
    )


def test_a_reloaded_verifier_gives_the_same_scores(verifier, tmp_path):
    verifier.save(tmp_path)
    actual = compute_scores(load_verifier(tmp_path).export(), [0], [3, 6])
    assert np.allclose(actual, compute_scores(verifier.export(), [0], [3, 6]), atol=1e-4)
    assert {file.suffix for file in tmp_path.iterdir()} <= {".json", ".safetensors", ".onnx"}


def test_its_scorer_is_picklable_for_worker_processes(verifier):
    actual = compute_scores(pickle.loads(pickle.dumps(verifier.export())), [0], [3, 6])
    assert np.array_equal(actual, compute_scores(verifier.export(), [0], [3, 6]))


def test_its_score_map_is_highest_for_an_identical_image(verifier):
    images = make_dataset().pixels
    identical, other = (verifier.export().compute_score_map(images[0], images[i]) for i in (0, 8))
    assert identical.ndim == 2
    assert np.nanmean(identical) > np.nanmean(other)


def test_it_trains_on_two_signatures_per_writer_and_no_forgeries(verifier_class):
    training = DISTORTED.create_training_set(make_dataset(genuine=2, forged=0))
    config = create_short_config(verifier_class, 3)
    scorer = verifier_class.fit(training, config, 0, TrainingContext()).export()
    assert np.isfinite(compute_scores(scorer, [0], [1, 7])).all()


def test_an_interrupted_training_resumes_to_the_same_weights(verifier_class, tmp_path):
    training = DISTORTED.create_training_set(make_dataset())
    config = create_short_config(verifier_class, 6)
    assert_resumes_exactly(
        lambda context: verifier_class.fit(training, config, 0, context), tmp_path
    )
