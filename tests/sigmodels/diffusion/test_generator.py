from collections import Counter

import numpy as np
import pytest
import torch

from pipelines.config import load_config
from sigmodels.data.dataset import ImageDataset
from sigmodels.data.manifest import Sample, Samples
from sigmodels.diffusion.conditions import Condition, ExampleSampler
from sigmodels.diffusion.config import DiffusionConfig, GenerationConfig
from sigmodels.diffusion.deformation import estimate_flow
from sigmodels.diffusion.generation import generate_images, plan_requests
from sigmodels.diffusion.generator import Generator
from sigmodels.diffusion.loss import Batch, compute_diffusion_losses, sample_timesteps
from sigmodels.diffusion.training import initialize_generator, train_generator
from sigmodels.diffusion.unet import UNet
from sigmodels.evaluation.audits.screening import screen_samples
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.pair_classifier import PairClassifier, PairClassifierConfig
from tests.support.signatures import SMALL_PREPROCESSING, make_dataset, make_sample, make_scan

CONFIG = DiffusionConfig(
    canvas=SMALL_PREPROCESSING,
    unet={"widths": (32, 32), "blocks": (1, 1), "embedding": 16},
    steps=250,
    batch=8,
)


def create_classifier():
    torch.manual_seed(0)
    return PairClassifier(PairClassifierConfig(widths=(8,))).requires_grad_(False)


@pytest.fixture(scope="module")
def generator():
    return train_generator(
        make_dataset().select_genuine(), create_classifier(), CONFIG, 0, TrainingContext()
    )


def test_samples_look_like_their_own_writer(generator):
    config = GenerationConfig(use="samples", per_writer=5)
    requests = plan_requests(make_manifest(range(1, 5), 1), config, 0, deformations=False)
    images = generate_images(generator, requests, load_strokes, SMALL_PREPROCESSING, config)
    samples = ImageDataset(
        images, np.array([request.writer for request in requests]), np.zeros(20, bool)
    )
    real = make_dataset().select_genuine()
    assert screen_samples(samples, real, real.pixels)[1].samples.attributed_percent >= 90


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(generator):
    batch = generator.sample(["w2", "w1", "w1"], [5, 6, 7], 8).astype(int)
    assert np.abs(generator.sample(["w1"], [6], 8)[0] - batch[1]).max() <= 1
    assert np.abs(batch[1] - batch[2]).max() > 50


def test_a_saved_generator_gives_the_same_samples(generator, tmp_path):
    generator.save(tmp_path)
    samples = [model.sample(["w1"], [0], 4) for model in (generator, Generator.load(tmp_path))]
    assert np.abs(samples[0].astype(int) - samples[1]).max() <= 1


@pytest.mark.parametrize("prediction", ["v", "epsilon"])
@pytest.mark.parametrize("blank", [False, True])
def test_the_auxiliary_term_has_a_finite_gradient_that_is_not_zero(prediction, blank):
    config, real = (
        CONFIG.model_copy(update={"prediction": prediction}),
        make_dataset().select_genuine(),
    )
    model, batch = (
        initialize_generator(real, config),
        Batch.from_sampler(ExampleSampler(real, True, "cpu"), config),
    )
    batch = batch._replace(images=torch.zeros_like(batch.images) if blank else batch.images)
    losses = compute_diffusion_losses(model, model.unet, create_classifier(), batch)
    losses["auxiliary"].backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    assert gradient.isfinite().all()
    assert gradient.abs().max() > 0


def test_as_published_the_classifier_meets_only_the_first_timestep():
    torch.manual_seed(0)
    config = load_config("paper", assignments=["diffusion.batch=50000"]).diffusion
    assert 25 < (sample_timesteps(config, "cpu") == 0).sum() < 75
    config = CONFIG.model_copy(update={"auxiliary": config.auxiliary})
    model = initialize_generator(real := make_dataset().select_genuine(), config)
    batch = Batch.from_sampler(ExampleSampler(real, True, "cpu"), config)
    batches = (batch._replace(timesteps=torch.arange(8) + first) for first in (0, 1))
    met, unmet = (
        compute_diffusion_losses(model, model.unet, create_classifier(), batch)["auxiliary"]
        for batch in batches
    )
    assert met > unmet == 0


def test_the_published_network_has_sixty_convolutions_and_runs():
    unet = UNet(load_config("paper").diffusion.unet, writers=55)
    images, zero = torch.randn(1, 1, 32, 64), torch.zeros(1, dtype=torch.long)
    assert len(unet.get_block_kernels()) == 60
    assert unet(images, zero, Condition(zero, images, images)).shape == images.shape


def make_manifest(writers, genuine, forged=0):
    counts = {"genuine": genuine, "forged": forged}
    return Samples.from_samples(
        Sample(writer=f"w{writer}", label=label, image=f"{writer} {number} {label}")
        for writer in writers
        for label, count in counts.items()
        for number in range(count)
    )


def load_strokes(image):
    writer, number, label = image.split()
    return make_sample(int(writer), int(number), label).strokes


@pytest.mark.parametrize(
    ("writers", "total", "max_per_writer"), [(3, 72, 24), (300, 2000, 7), (5000, 2000, 1)]
)
def test_the_total_is_capped_and_shared_evenly(writers, total, max_per_writer):
    requests = plan_requests(
        make_manifest(range(writers), 2), GenerationConfig(), 0, deformations=False
    )
    assert len({request.seed for request in requests}) == len(requests) == total
    assert max(Counter(request.writer for request in requests).values()) == max_per_writer


def test_the_same_fraction_of_forgeries_and_genuine_signatures_is_deformed():
    requests = plan_requests(
        make_manifest([1], genuine=8, forged=4), GenerationConfig(per_writer=4), 0, True
    )
    assert Counter(request.label for request in requests) == {"genuine": 4, "forged": 2}
    assert all(
        image.endswith(request.label) for request in requests for image in request.references
    )


def test_it_imitates_writers_that_it_never_saw_and_no_two_samples_are_alike(generator):
    requests = plan_requests(
        make_manifest(range(20, 24), 5), GenerationConfig(), 0, deformations=True
    )
    images = generate_images(
        generator, requests, load_strokes, SMALL_PREPROCESSING, GenerationConfig()
    )
    samples = ImageDataset(
        images, np.array([request.writer for request in requests]), np.zeros(20, bool)
    )
    _, metrics = screen_samples(samples, make_dataset(first=20).select_genuine())
    assert metrics.samples.attributed_percent >= 90
    assert metrics.samples.spread > metrics.real.spread / 2
    assert metrics.samples.nearest_training > 0.01


def test_the_flow_finds_a_known_shift():
    image = PreprocessingConfig(height=48, width=96).preprocess_scan(make_scan())
    shifts = estimate_flow(image, np.roll(image, (1, -2), axis=(0, 1)), 2.5)
    assert np.allclose(np.median(shifts[image > 100], axis=0), [-2, 1], atol=0.25)


def test_a_target_is_never_in_its_own_condition():
    """Image n has only pixel n set, so a condition shows which images it contains."""
    writers = np.array([*"aaaaaabbc"])
    real = ImageDataset(255 * np.eye(9, dtype=np.uint8)[:, None], writers, np.zeros(9, bool))
    torch.manual_seed(0)
    images, condition = ExampleSampler(real, unknown_writers=False, device="cpu").sample_batch(500)
    targets, used = (
        images.flatten(1).argmax(dim=1),
        (condition.means + condition.anchors).flatten(1) > 0,
    )
    allowed = (writers[:, None] == writers) & ~np.eye(9, dtype=bool)
    assert not (used.numpy() & ~allowed[targets]).any()
    assert set(used.sum(dim=1).tolist()) == {0, 1, 2, 3, 4, 5}


def test_two_processes_learn_what_one_does():
    config = CONFIG.model_copy(update={"steps": 6, "batch": 16, "muon_learning_rate": None})
    start = initialize_generator(make_dataset().select_genuine(), config).unet.head[0].weight
    one, two, other = (
        train_generator(
            make_dataset().select_genuine(),
            create_classifier(),
            config,
            seed,
            TrainingContext(world_size=count),
        )
        .unet.head[0]
        .weight
        for seed, count in [(0, 1), (0, 2), (1, 1)]
    )
    assert (two - one).norm() < 0.1 * min((one - start).norm(), (other - one).norm())
