import io
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
import timm
import torch
from scipy.spatial.distance import cdist

from sigmodels.inference import features, imagenet, matching
from sigmodels.inference.features import FeatureStore
from sigmodels.inference.matcher import MatcherRuntime
from sigmodels.inference.onnx_encoder import TRUNK, OnnxEncoder
from sigmodels.inference.scorer import Template
from sigmodels.inference.starter import load_imagenet_encoder, load_untrained_matcher
from sigmodels.inference.two_view_matching import TwoViewRuntime
from tests.support.signatures import make_dataset

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (2, 96, 192), dtype=np.uint8)
FEATURE_MAPS = RNG.normal(size=(2, 8, 12, 24)).astype(np.float32)


def create_runtime(store, **constants):
    starter = load_untrained_matcher()
    updated = starter.constants.model_copy(update=constants)
    return MatcherRuntime(load_imagenet_encoder(), starter.weights, updated, store)


def test_match_costs_equal_the_direct_formula():
    reference, query = map(matching.select_ink_cells, IMAGES, FEATURE_MAPS, (30, 30))
    costs = cdist(query.descriptors, reference.descriptors, "cosine")
    costs += 0.01 * cdist(query.positions, reference.positions, "sqeuclidean")
    (forward,), (backward,) = matching.compute_match_costs(
        matching.build_match_vectors(reference, 0.01, "key"),
        matching.build_match_vectors(query[None], 0.01, "query"),
    )
    assert np.allclose([forward, backward], [costs.min(axis=1), costs.min(axis=0)], atol=1e-5)


def test_cells_scatter_back_to_their_grid_positions():
    cells = matching.select_ink_cells(IMAGES[0], FEATURE_MAPS[0], 12 * 24)
    ink = IMAGES[0].reshape(12, 8, 24, 8).sum(axis=(1, 3))
    grid = matching.scatter_to_grid(cells.weights, cells.positions, IMAGES[0].shape)
    assert np.allclose(grid, ink / ink.sum())


def test_the_soft_minimum_is_the_expected_minimum_of_three_draws():
    values = [4.0, 1.0, 9.0, 2.0]
    expected = np.mean([min(draw) for draw in product(values, repeat=3)])
    assert np.isclose(matching.compute_soft_minimum(np.array(values), 3), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_encoder_graph_equals_timms_resnet_and_its_torch_export():
    source = {"file": str(imagenet.fetch_weights_file())}
    resnet = timm.create_model(imagenet.RESNET, True, pretrained_cfg_overlay=source, in_chans=1)
    trunk = torch.nn.Sequential(*(getattr(resnet, stage) for stage in TRUNK)).eval()
    images = IMAGES[:, None] / np.float32(64)
    exported = io.BytesIO()
    torch.onnx.export(trunk, torch.tensor(images), exported, input_names=["images"], dynamo=False)
    actual = load_imagenet_encoder().compute_feature_maps(images)
    for expected in (
        trunk(torch.tensor(images)).detach().numpy(),
        OnnxEncoder(exported.getvalue()).compute_feature_maps(images),
    ):
        assert np.allclose(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("two_views", [False, True])
def test_a_serialized_template_gives_identical_scores(two_views):
    scorer = load_untrained_matcher()
    if two_views:
        constants = matching.TwoViewConstants(cells=20, stiffness=0.004)
        scorer = TwoViewRuntime(load_imagenet_encoder(), constants)
    encoded = scorer.encode(make_dataset().pixels[:8])
    template = scorer.create_template(encoded[:3].quantize())
    loaded = Template.from_arrays(
        safetensors.numpy.load(safetensors.numpy.save(template.to_arrays()))
    )
    assert np.array_equal(scorer.score(loaded, encoded[3:]), scorer.score(template, encoded[3:]))


def test_the_two_view_runtime_is_invariant_to_a_half_turn():
    constants = matching.TwoViewConstants(cells=32, stiffness=0.004)
    scorer = TwoViewRuntime(load_imagenet_encoder(), constants)
    images = make_dataset().pixels[:5]
    template = scorer.create_template(scorer.encode(images[:1]))
    upright = scorer.score(template, scorer.encode(images[1:]))
    assert np.allclose(scorer.score(template, scorer.encode(images[1:, ::-1, ::-1])), upright)


def test_a_saved_feature_store_replaces_the_encoder(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "SHARD_SIZE", 3)
    images = make_dataset().pixels[:8]
    store = FeatureStore()
    expected = create_runtime(store).encode(images)
    store.save(tmp_path)
    monkeypatch.delattr(OnnxEncoder, "compute_feature_maps")
    actual = create_runtime(FeatureStore.load(tmp_path)).encode(images)
    np.testing.assert_equal(vars(actual), vars(expected))


def test_a_feature_store_separates_settings_and_stops_growing_at_its_limit(monkeypatch):
    monkeypatch.setattr(features, "MAX_STORED_IMAGES", 3)
    store = FeatureStore()
    for cell_count in 10, 20:
        encoded = create_runtime(store, cells=cell_count).encode(IMAGES)
        assert encoded.weights.shape == (2, cell_count)
    assert len(store) == 3
