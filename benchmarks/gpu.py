"""Check and time the GPU path on synthetic writers, with no data, download or server.

Beyond torch, torchvision, timm, SciPy, scikit-image and OpenCV, it needs pydantic, PyYAML,
PyWavelets, pi-heif and onnx. It needs no ZenML or MLflow.
"""

import argparse
import copy
import time
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
import yaml

from sigmodels.data.dataset import ImageDataset
from sigmodels.diffusion import training
from sigmodels.diffusion.conditions import ExampleSampler
from sigmodels.diffusion.config import DiffusionConfig
from sigmodels.diffusion.generator import Generator
from sigmodels.diffusion.loss import Batch, compute_diffusion_losses
from sigmodels.imaging.preprocessing import OUTLINE_PREPROCESSING, PreprocessingConfig
from sigmodels.inference import imagenet
from sigmodels.synthetic.writers import render_signature
from sigmodels.training.loop import TrainingContext, resolve_device
from sigmodels.training.tensors import move_to_device
from sigmodels.types import Label
from sigmodels.verifiers.base import Verifier
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.pair_classifier import PairClassifier, PairClassifierConfig
from sigmodels.verifiers.variants import VARIANTS

PRESETS = Path(__file__).parents[1] / "pipelines/presets"
MIN_SPEEDUP = 2
LABELS: tuple[Label, ...] = "genuine", "forged"
Check = tuple[bool, str]
"""Whether a check passed, and its measurements as text."""


class StepTimer:
    """A progress callback that times the second half of a training, after compilation."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._times: list[float] = []
        self.step_seconds = 0.0

    def __call__(self, completed: int, total: int) -> None:
        if completed in {total // 2, total}:
            if self._device == "cuda":
                torch.cuda.synchronize()
            self._times.append(time.monotonic())
            self.step_seconds = (self._times[-1] - self._times[0]) / (total - total // 2)


def load_preset(name: str, **overrides: Any) -> DiffusionConfig:
    settings = yaml.safe_load((PRESETS / f"{name}.yaml").read_bytes())["diffusion"]
    return DiffusionConfig.model_validate(settings | overrides)


def build_dataset(preprocessing: PreprocessingConfig) -> ImageDataset:
    keys = list(product(range(6), LABELS, range(4)))
    images = np.stack([preprocessing.preprocess_scan(render_signature(*key)) for key in keys])
    writers, labels, _ = zip(*keys, strict=True)
    return ImageDataset(images, np.array(writers, str), np.array(labels) == "forged")


def time_training(
    config: DiffusionConfig, device: str, world_size: int = 1
) -> tuple[Generator, float]:
    torch.manual_seed(0)
    classifier = PairClassifier(PairClassifierConfig())
    timer = StepTimer(device)
    context = TrainingContext(device, progress=timer, world_size=world_size)
    genuine = build_dataset(config.canvas).select_genuine()
    return training.train_generator(genuine, classifier, config, 0, context), timer.step_seconds


def time_baseline(config: DiffusionConfig, device: str) -> float:
    """Time a step of the same network and loss in eager float32, with PyTorch's defaults."""
    torch.backends.cudnn.benchmark = False
    genuine = build_dataset(config.canvas).select_genuine()
    generator = training.initialize_generator(genuine, config).to(device)
    generator.unet.stem.register_forward_hook(lambda layer, inputs, output: output.contiguous())
    sampler = ExampleSampler(genuine, False, device)
    classifier = PairClassifier(PairClassifierConfig()).to(device)
    optimizer = torch.optim.Adam(generator.parameters(), config.learning_rate)
    timer = StepTimer(device)
    for step in range(config.steps):
        optimizer.zero_grad()
        batch = Batch.from_sampler(sampler, config)
        compute_diffusion_losses(generator, generator.unet, classifier, batch)["loss"].backward()
        optimizer.step()
        timer(step + 1, config.steps)
    return timer.step_seconds


def check_speedup(config: DiffusionConfig, device: str) -> Iterator[Check]:
    baseline_seconds = time_baseline(config, device)
    _, seconds = time_training(config, device)
    text = (
        f"Published network: {seconds:.3f} s a step, against {baseline_seconds:.3f} in plain fp32."
    )
    yield baseline_seconds / seconds >= MIN_SPEEDUP, text


def check_generator(config: DiffusionConfig, device: str) -> Iterator[Check]:
    generator, seconds = time_training(config, device)
    seeds = range(4 * config.batch)
    references = [build_dataset(config.canvas).pixels[:4]] * len(seeds)
    start_time = time.monotonic()
    samples = generator.sample_from_references(references, seeds, 10)
    sample_seconds = (time.monotonic() - start_time) / len(seeds)
    move_to_device(cpu_generator := copy.deepcopy(generator), "cpu")
    (cpu_sample,) = cpu_generator.sample_from_references(references[:1], seeds[:1], 10)
    error = np.abs(cpu_sample - samples[0].astype(int)).mean()
    text = f"{seconds:.3f} s a step, {sample_seconds:.4f} s a sample"
    yield error < 5, f"The gpu preset: {text}, {error:.1f} grey levels from the CPU's."

    if (device_count := torch.cuda.device_count()) > 1:
        distributed, seconds = time_training(config, device, device_count)
        weights = [model.unet.stem.weight.flatten() for model in (generator, distributed)]
        similarity = float(torch.cosine_similarity(weights[0], weights[1], dim=0))
        yield (
            similarity > 0.99,
            f"{device_count} GPUs: {seconds:.3f} s a step, to the same weights.",
        )


def check_verifiers(steps: int, device: str) -> Iterator[Check]:
    dataset = build_dataset(OUTLINE_PREPROCESSING)
    training_set = VARIANTS["distorted"].create_training_set(dataset)
    configs: dict[type[Verifier], Any] = {
        MatcherTrainer: MatcherConfig(steps=steps),
        PairClassifier: PairClassifierConfig(steps=steps),
    }
    with TemporaryDirectory() as directory:
        # An offline machine cannot download ImageNet's weights, and the time does not need them.
        weights_path = Path(directory, "random.safetensors")
        safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), weights_path)
        imagenet.fetch_weights_file = lambda model="": weights_path
        for verifier_type, config in configs.items():
            timer = StepTimer(device)
            context = TrainingContext(device, progress=timer)
            verifier = verifier_type.fit(training_set, config, 0, context)
            verifier.save(Path(directory))
            device_costs, cpu_costs = (
                scorer.create_template(scorer.encode(dataset.pixels[:2])).reference_costs
                for scorer in (verifier.export(), verifier_type.load(Path(directory)).export())
            )
            text = (
                f"{config.kind}: {timer.step_seconds:.3f} s a step, and the same costs on the CPU."
            )
            yield np.allclose(device_costs, cpu_costs, atol=0.05), text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--batch", type=int, default=16)
    arguments = parser.parse_args()
    device = resolve_device(arguments.device)
    overrides = {"steps": arguments.steps, "batch": arguments.batch}
    results = []
    for passed, text in chain(
        check_speedup(load_preset("paper", **overrides), device),
        check_generator(load_preset("gpu", **overrides), device),
        check_verifiers(arguments.steps, device),
    ):
        results.append(passed)
        print(f"{'pass' if passed else 'FAIL'}  {text}", flush=True)
    raise SystemExit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
