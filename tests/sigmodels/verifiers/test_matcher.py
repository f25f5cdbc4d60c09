from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from sigmodels.data.dataset import ImageDataset
from sigmodels.evaluation.audits.synthetic_dataset import build_synthetic_dataset
from sigmodels.evaluation.metrics.trials import score_trials
from sigmodels.evaluation.selection.cross_fitting import CrossFitter, compute_mean_eer
from sigmodels.evaluation.selection.variant_comparison import EvaluationConfig
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING
from sigmodels.inference.feature_types import LocalFeatures
from sigmodels.inference.matcher import apply_projection_head
from sigmodels.inference.onnx_encoder import OnnxEncoder
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.synthetic.training_writers import SyntheticWritersConfig
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.base import TrainingSet
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.episodes import EpisodeSampler, extract_training_features
from sigmodels.verifiers.matcher.head import Cells
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.variants import DISTORTED, REAL
from tests.support.signatures import make_dataset


def score_dataset(scorer, dataset):
    return score_trials(scorer, dataset, [1, 2], repeats=2)


def train_matcher(dataset, **settings):
    return MatcherTrainer.fit(TrainingSet(dataset), MatcherConfig(**settings), 0, TrainingContext())


def to_cells(features: LocalFeatures):
    return Cells(torch.tensor(features.positions), torch.tensor(features.descriptors))


def test_with_zero_steps_it_equals_the_starter():
    dataset = make_dataset(2, 3, 1, OUTLINE_PREPROCESSING)
    actual = score_dataset(MatcherTrainer(MatcherConfig(steps=0)).export(), dataset)
    assert actual.equals(score_dataset(load_untrained_matcher(), dataset))


@pytest.mark.parametrize("hidden", [(), (16, 8)])
def test_the_runtime_and_the_trainer_agree_on_the_head_and_the_match_cost(hidden):
    trainer = train_matcher(make_dataset(), steps=5, hidden=hidden, learning_rate=0.02)
    runtime = trainer.export()
    features = runtime.encode(make_dataset().pixels[[0, 1, 8, 5]]).astype(np.float32)
    # Equal polar descriptors propose no rotation, which training never applies.
    features = replace(features, polar_descriptors=features.polar_descriptors[[0] * 4])
    projected = trainer.head(torch.tensor(features.descriptors)).detach().numpy()
    assert np.allclose(
        apply_projection_head(features.descriptors, runtime.weights), projected, atol=1e-5
    )
    assert not np.allclose(features.descriptors, projected, atol=0.01)

    runtime_costs = runtime.compare(features[:3], features[3:])[:, 0, 0, :-2]
    trainer_costs = trainer.head.compute_match_costs(
        to_cells(features[:3]), to_cells(features[3]), trainer.config.stiffness
    )
    assert trainer_costs.requires_grad
    assert np.allclose(
        runtime_costs, trainer_costs.detach().numpy() * features.weights[3], atol=1e-6
    )


def test_an_exported_runtime_is_unaffected_by_further_training():
    trainer = train_matcher(make_dataset(), steps=2, learning_rate=0.02)
    runtime = trainer.export()
    expected = score_dataset(runtime, make_dataset(2))
    trainer.train_head(TrainingSet(make_dataset()), 1, TrainingContext())
    assert score_dataset(runtime, make_dataset(2)).equals(expected)
    assert not score_dataset(trainer.export(), make_dataset(2)).equals(expected)


def test_the_head_lowers_the_eer_and_the_fused_score_interpolates_its_branches():
    preprocessing = OUTLINE_PREPROCESSING.model_copy(update={"height": 48, "width": 96})
    dataset, _ = build_synthetic_dataset(SyntheticWritersConfig(writers=6), preprocessing, 0)
    trainer = train_matcher(dataset, steps=60, learning_rate=0.01)
    untrained, fused, head = (
        score_dataset(trainer.with_head_share(share).export(), dataset) for share in (0, 0.25, 1)
    )
    assert compute_mean_eer(head) < 0.7 * compute_mean_eer(untrained)
    assert np.allclose(fused["score"], 0.75 * untrained["score"] + 0.25 * head["score"], atol=1e-4)


def test_a_small_data_set_is_sampled_as_often_as_a_large_one():
    writers = np.arange(11).repeat(4)
    dataset = ImageDataset(writers.astype(np.uint8), writers.astype(str), np.arange(44) % 2 == 0)
    training = TrainingSet(dataset, datasets={"0": "small"})
    sampler = EpisodeSampler(training, MatcherConfig(batch_writers=3))
    rng = np.random.default_rng(0)
    episodes = [episode for step in range(10) for episode in sampler.sample_batch(step, rng)]
    assert Counter(writers[item.indices[0]] == 0 for item in episodes) == {True: 15, False: 15}


def test_a_shared_store_keeps_augmented_features_apart():
    distorted = DISTORTED.create_training_set(make_dataset())
    plain = REAL.create_training_set(make_dataset())
    trainer = MatcherTrainer(MatcherConfig())
    shared = trainer.export(plain.feature_store).extractor
    for training in plain, distorted:
        for index in range(6):
            actual = extract_training_features(shared, training, index, False)
            expected = extract_training_features(trainer.export().extractor, training, index, False)
            assert np.array_equal(actual.descriptors, expected.descriptors)
    assert len(plain.feature_store) == 12


def test_cross_fitting_with_a_filled_store_never_runs_the_encoder(monkeypatch):
    real = make_dataset(writers=6)
    config = MatcherConfig(steps=2, folds=3)
    fitter = CrossFitter(TrainingSet(real), real, EvaluationConfig(draws=1), 0, TrainingContext())
    expected = replace(fitter, training=TrainingSet(real)).fit_and_validate(config, ()).scores
    baseline_scores = fitter.score_baseline(config)
    monkeypatch.delattr(OnnxEncoder, "compute_feature_maps")
    assert fitter.fit_and_validate(config, (), baseline_scores).scores.equals(expected)


def test_every_writer_is_scored_by_a_head_that_was_not_trained_on_their_images(monkeypatch):
    real = make_dataset(writers=6)
    with_generated = real + replace(real, pixels=real.pixels // 2)
    config = MatcherConfig(steps=2, folds=3)
    trials = EvaluationConfig(draws=1)
    fitter = CrossFitter(TrainingSet(with_generated), real, trials, 0, TrainingContext())
    baseline_scores = fitter.score_baseline(config)
    training_writers = []
    overlaps = []
    original_fit = MatcherTrainer.fit
    original_score = CrossFitter._score_writers

    def record_fit(training, *arguments):
        training_writers.append(set(training.dataset.writers))
        return original_fit(training, *arguments)

    def record_score(self, verifier, writers):
        overlaps.append(set(writers) & training_writers[-1])
        return original_score(self, verifier, writers)

    monkeypatch.setattr(MatcherTrainer, "fit", record_fit)
    monkeypatch.setattr(CrossFitter, "_score_writers", record_score)
    scores = fitter.fit_and_validate(config, (), baseline_scores).scores
    assert (list(map(len, training_writers)), overlaps) == ([4, 4, 4, 6], [set()] * 3)
    same_writer = scores[scores["kind"] != "random"]
    assert set(same_writer["writer"]) == set(real.writers)
    assert (real.writers[same_writer["row"]] == same_writer["writer"]).all()


def test_synthetic_forgeries_are_hard_but_separable():
    config = SyntheticWritersConfig(writers=12)
    dataset, statistics = build_synthetic_dataset(config, OUTLINE_PREPROCESSING, 0)
    assert statistics.retained_count == len(dataset) > 0.9 * statistics.drawn
    assert 0.03 < compute_mean_eer(score_dataset(load_untrained_matcher(), dataset)) < 0.35
