"""The papers' networks: parity with timm after splitting, and federated training."""

import numpy as np
import pytest
import torch
from torch import nn

from sigmodels.data.dataset import ImageDataset
from sigmodels.inference import imagenet
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.papers import extractors, federated
from sigmodels.papers.federated import ClientsConfig, ClientSplit
from sigmodels.training.loop import TrainingContext
from sigmodels.training.pretrained import create_imagenet_network
from sigmodels.training.tensors import to_image_tensor, to_imagenet_input
from sigmodels.verifiers.siamese import Siamese, SiameseConfig
from tests.support.signatures import make_dataset

BINARY = 255 * (make_dataset().pixels[:3] > 60).astype(np.uint8)


@torch.no_grad()
def compute_timm_features(model, size):
    network = create_imagenet_network(model, pretrained=True)
    images = to_image_tensor(BINARY, "cpu")
    return network.forward_features(to_imagenet_input(images, size)).mean(dim=(2, 3))


@torch.no_grad()
def test_the_siamese_network_is_mobilenet_with_the_papers_number_of_weights():
    siamese = Siamese(SiameseConfig(), pretrained=True).eval()
    actual = siamese.pool_feature_maps(siamese.compute_feature_maps(to_image_tensor(BINARY, "cpu")))
    torch.testing.assert_close(
        actual, compute_timm_features(imagenet.MOBILENET, 224), atol=1e-4, rtol=0
    )
    tensors = [item for item in siamese.state_dict().values() if item.is_floating_point()]
    assert sum(item.numel() for item in tensors) == 2_618_945


@torch.no_grad()
def test_the_feature_bank_and_the_trainable_layers_equal_densenet():
    clients = {"a": {"train": ClientSplit([0], [0])}}
    config = ClientsConfig(side_px=64, views=1)
    bank, network = extractors.build_densenet(BINARY, clients, config, 0, TrainingContext())
    actual = network[0].eval()(bank[0, 1:].float())
    assert (
        torch.cosine_similarity(actual, compute_timm_features(imagenet.DENSENET, 64)[1:]) > 0.98
    ).all()


def test_the_encoder_bank_holds_the_default_matchers_feature_maps():
    clients = {"a": {"train": ClientSplit([0], [0])}}
    config = ClientsConfig(views=1)
    bank, _ = extractors.build_matcher_encoder(BINARY, clients, config, 0, TrainingContext())
    maps = torch.tensor(load_untrained_matcher().extractor.compute_feature_maps(BINARY[1:]))
    expected = nn.functional.adaptive_avg_pool2d(maps, extractors.POOLED_GRID)
    torch.testing.assert_close(bank[0, 1:].float(), expected, rtol=0.02, atol=1e-3)


@pytest.mark.parametrize("local", [False, True])
def test_clients_learn_and_an_averaged_output_cannot_know_who_is_claimed(local):
    torch.manual_seed(0)
    owners = np.arange(26).repeat(10)
    features = torch.randn(26, 64)[owners] + 0.1 * torch.randn(len(owners), 64)
    dataset = ImageDataset(np.zeros((260, 1, 1)), owners.astype(str), np.zeros(260, bool))
    config = ClientsConfig(clients=6, rounds=12, rounds_a_check=12, learning_rate=3e-3)
    clients = federated.assign_clients(dataset, config)
    network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
    score = federated.train_federated(
        network, features.expand(2, -1, -1), clients, 3, local, config, 0, TrainingContext()
    )
    assert federated.evaluate_clients(clients, score)["accuracy"].value > 85
    strict = federated.with_published_threshold(clients, score)
    genuine = [strict(name, item["validation"].genuine) for name, item in clients.items()]
    assert np.mean(np.array(genuine) < 0) == pytest.approx(22 / 60, abs=0.05)
    assert np.array_equal(score("0", np.arange(9)), score("1", np.arange(9))) != local
