"""Estimates a run's time, memory and disk from a few timed steps of each network."""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import nn

from pipelines.config import TrainingConfig
from sigmodels.data.dataset import ImageDataset
from sigmodels.data.sources import Source
from sigmodels.diffusion.generation import uses_deformations
from sigmodels.diffusion.schedule import select_inference_timesteps
from sigmodels.diffusion.training import train_generator
from sigmodels.imaging.preprocessing import PreprocessingConfig
from sigmodels.inference.features import DESCRIPTOR_SIZE, MAX_STORED_IMAGES
from sigmodels.synthetic.writers import render_signature
from sigmodels.training.loop import TrainingContext, resolve_device
from sigmodels.types import FrozenModel, Label
from sigmodels.verifiers.matcher.config import MatcherConfig
from sigmodels.verifiers.pair_classifier import PairClassifier
from sigmodels.verifiers.registry import VERIFIERS
from sigmodels.verifiers.siamese import SiameseConfig
from sigmodels.verifiers.variants import DISTORTED, REAL, VARIANTS

TIMED_STEPS = 6
SECONDS_PER_IMAGE = 0.04
"""To read, audit, preprocess and score one scan of CEDAR's size, on two cores."""
SECONDS_PER_RENDERING = 0.01
SECONDS_PER_SCORING = 0.012
SECONDS_PER_COPY_WRITER = 0.3
BYTES_PER_IMAGE = 200_000
FEATURE_SETS_PER_IMAGE = 4
"""The image and its bitonal version, each with and without distortion."""
WEIGHT_COPY_COUNT = 7
"""A checkpoint with its optimizer state, the step's output, and the copies in MLflow."""
LIBRARY_BYTES = 500_000_000
"""The memory of the libraries that the pipeline imports and this module does not."""


class CostEstimate(FrozenModel):
    files: int
    writers: int
    seconds: dict[str, float]
    memory_bytes: int
    disk_bytes: int


def estimate_cost(sources: Sequence[Source], config: TrainingConfig) -> CostEstimate:
    """Estimate the cost of an uncached run. No image of `sources` is read, and nothing written."""
    entries = [entry for source in sources for _, entry in source.signatures]
    writer_count = len({(entry.dataset, entry.name) for entry in entries})
    device = resolve_device(config.compute.device)

    def measure_training_time(
        fit: Callable[..., nn.Module], settings: Any, *inputs: Any
    ) -> tuple[nn.Module, float]:
        times: list[float] = []
        context = TrainingContext(device, progress=lambda *_: times.append(time.monotonic()))
        if isinstance(settings, SiameseConfig):  # It counts epochs, each a pass over its pairs.
            network = fit(
                *inputs, settings.model_copy(update={"pairs": settings.batch}), 0, context
            )
            return network, (times[-1] - times[0]) * settings.pairs / settings.batch
        network = fit(*inputs, settings.model_copy(update={"steps": TIMED_STEPS}), 0, context)
        return network, float(np.median(np.diff(times))) * settings.steps

    generator_data = _build_dummy_dataset(config.diffusion.canvas)
    verifier_data = _build_dummy_dataset(config.canvas)
    classifier, classifier_seconds = measure_training_time(
        PairClassifier.fit, config.classifier, DISTORTED.create_training_set(generator_data)
    )
    generator, generator_seconds = measure_training_time(
        train_generator, config.diffusion, generator_data.select_genuine(), classifier
    )
    verifier, verifier_seconds = measure_training_time(
        VERIFIERS[config.verifier.kind].fit,
        config.verifier,
        REAL.create_training_set(verifier_data),
    )

    training_writers = round(writer_count * config.split.get_fraction("train"))
    sample_count = min(config.generation.total, config.generation.per_writer * training_writers)
    if uses_deformations(config.diffusion, config.generation):
        sample_count *= 2  # Each genuine sample has a forged counterpart.
    synthetic_count = 2 * config.invention.writers * config.invention.per_writer
    feature_bytes = 0
    if isinstance(config.verifier, MatcherConfig):
        verifier_seconds *= 1 + config.verifier.folds
        counts = FEATURE_SETS_PER_IMAGE * len(entries), sample_count, synthetic_count
        stored_count = sum(min(count, MAX_STORED_IMAGES) for count in counts)
        feature_bytes = stored_count * config.verifier.cells * 2 * (DESCRIPTOR_SIZE + 3)
    seconds = {
        "images": SECONDS_PER_IMAGE * len(entries),
        "classifier": classifier_seconds,
        "generator": generator_seconds,
        "generation": sample_count * _measure_sampling_time(generator, config)
        + synthetic_count * SECONDS_PER_IMAGE / 2
        + SECONDS_PER_COPY_WRITER * min(writer_count, 2 * config.copies.writers),
        "verifiers": len(VARIANTS) * (SECONDS_PER_SCORING * len(entries) + verifier_seconds),
    }
    image_bytes = 3 * (len(entries) + sample_count) * verifier_data.pixels[0].nbytes
    weight_bytes = _count_weight_bytes(classifier) + _count_weight_bytes(generator)
    weight_bytes += len(VARIANTS) * _count_weight_bytes(verifier)
    return CostEstimate(
        files=len(entries),
        writers=writer_count,
        seconds=seconds,
        memory_bytes=_get_peak_memory() + LIBRARY_BYTES + image_bytes + feature_bytes,
        disk_bytes=BYTES_PER_IMAGE * len(entries)
        + WEIGHT_COPY_COUNT * weight_bytes
        + feature_bytes,
    )


def _count_weight_bytes(network: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in network.parameters())


def _get_peak_memory() -> int:
    """Return this process's peak resident memory, in bytes."""
    import resource  # POSIX only, and verification must import on other systems.

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def _measure_sampling_time(generator: Any, config: TrainingConfig) -> float:
    """Return the seconds per generated sample."""
    seeds = range(config.generation.batch)
    start = time.monotonic()
    generator.sample(["0"] * len(seeds), seeds, TIMED_STEPS)
    step_seconds = (time.monotonic() - start) / TIMED_STEPS / len(seeds)
    step_count = len(select_inference_timesteps(config.generation.sampler_steps))
    return step_seconds * step_count + SECONDS_PER_RENDERING


def _build_dummy_dataset(preprocessing: PreprocessingConfig) -> ImageDataset:
    """Return 10 writers with 20 images each, which repeat one genuine and one forged image."""
    labels: list[Label] = ["genuine", "forged"]
    pair = [preprocessing.preprocess_scan(render_signature(1, label, 1)) for label in labels]
    indices = np.arange(200)
    return ImageDataset(np.stack(pair)[indices % 2], (indices // 20).astype(str), indices % 2 == 1)
