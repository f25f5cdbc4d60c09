"""Inkproof's DDPM against diffusers', at one resolution, on one thread, in CPU seconds."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from diffusers import DDPMScheduler, UNet2DModel
from scipy.linalg import sqrtm
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.corpus import STORE
from benchmarks.folds import load_generator_corpus
from benchmarks.tables import print_header, print_row
from sigmodels.data.dataset import ImageDataset
from sigmodels.diffusion import training
from sigmodels.diffusion.config import TIMESTEPS, DiffusionConfig, GenerationConfig
from sigmodels.evaluation.audits.screening import screen_samples
from sigmodels.inference.starter import load_untrained_matcher
from sigmodels.training.loop import TrainingContext, has_bfloat16
from sigmodels.training.tensors import disable_heap_trimming, to_image_tensor
from sigmodels.types import ImageArray

CONFIG = DiffusionConfig(auxiliary={"weight": 0})
SAMPLES_PER_WRITER, BASELINE_STEPS, BASELINE_BATCH = 4, 50, 16


def measure_cpu_time(function: Callable[[], Any]) -> tuple[Any, float]:
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def run_diffusers(
    real: ImageDataset, writer_indices: np.ndarray, seconds: float
) -> tuple[ImageArray, int, float]:
    """The training loop of diffusers' tutorial, with the writer as the class."""
    torch.manual_seed(0)
    unet: Any = UNet2DModel(
        in_channels=1,
        out_channels=1,
        block_out_channels=(32, 64, 128),
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        num_class_embeds=len(real.indices_by_writer),
    )
    scheduler: Any = DDPMScheduler(TIMESTEPS)
    optimizer, steps, start_time = (
        torch.optim.AdamW(unet.parameters(), 2e-4),
        0,
        time.process_time(),
    )
    images = 2 * to_image_tensor(real.pixels, "cpu") - 1
    labels = torch.tensor(np.unique(real.writers, return_inverse=True)[1])
    while time.process_time() - start_time < seconds:
        rows, timesteps = (
            torch.randint(top, (BASELINE_BATCH,)) for top in (len(images), TIMESTEPS)
        )
        noise = torch.randn_like(images[rows])
        prediction = unet(
            scheduler.add_noise(images[rows], noise, timesteps), timesteps, labels[rows]
        )
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(prediction.sample, noise).backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1)
        optimizer.step()
        steps += 1

    @torch.inference_mode()
    def sample_images(labels: torch.Tensor) -> torch.Tensor:
        scheduler.set_timesteps(BASELINE_STEPS)
        x = torch.randn(len(labels), *images.shape[1:])
        for timestep in scheduler.timesteps:
            x = scheduler.step(unet(x, timestep, labels).sample, timestep, x).prev_sample
        return x

    samples, elapsed = measure_cpu_time(
        lambda: torch.cat(
            [sample_images(batch) for batch in torch.tensor(writer_indices).split(BASELINE_BATCH)]
        )
    )
    pixels = (127.5 * (samples[:, 0].clamp(-1, 1) + 1)).byte().numpy()
    return pixels, steps, elapsed / len(writer_indices) * TIMESTEPS / BASELINE_STEPS


def compute_frechet_distance(first: ImageArray, second: ImageArray) -> float:
    """Compare the pooled ImageNet features of two sets of images."""
    a, b = (
        load_untrained_matcher().compute_mean_descriptors(images).astype(float)
        for images in (first, second)
    )
    covariances = np.cov(a.T), np.cov(b.T)
    cross_term = 2 * sqrtm(covariances[0] @ covariances[1]).real
    return 100 * float(
        np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(sum(covariances) - cross_term)
    )


def measure_matmul_flops() -> float:
    matrix = torch.randn(2048, 2048, dtype=torch.bfloat16 if has_bfloat16("cpu") else torch.float32)
    return 2 * 2048**3 / min(measure_cpu_time(lambda: matrix @ matrix)[1] for _ in range(10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * parser.parse_args().minutes
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    disable_heap_trimming()  # For both.
    real = STORE.load_dataset(
        STORE.preprocess_samples(load_generator_corpus().scans.select_genuine(), CONFIG.canvas)
    )
    writer_indices = np.arange(len(real.indices_by_writer)).repeat(SAMPLES_PER_WRITER)
    writers = np.array(list(real.indices_by_writer))[writer_indices]

    def run_training(steps: int) -> Any:
        config = CONFIG.model_copy(update={"steps": steps})
        return training.train_generator(real, torch.nn.Identity(), config, 0, TrainingContext())

    def print_result(
        name: str, pixels: ImageArray, elapsed: float, steps: int, sampling: float
    ) -> None:
        _, metrics = screen_samples(
            ImageDataset(pixels, writers, np.zeros(len(pixels), bool)), real
        )
        quality = (
            f"{metrics.samples.attributed_percent or 0:.0f}",
            f"{compute_frechet_distance(pixels, real.pixels):.2f}",
        )
        print_row(name, f"{elapsed:.0f}", steps, *quality, f"{sampling:.3g}")

    with FlopCounterMode(display=False) as counter:
        run_training(1)
    steps = int(0.09 * seconds / (measure_cpu_time(lambda: run_training(30))[1] / 30))
    generator, elapsed = measure_cpu_time(lambda: run_training(steps))
    seeds, sampler_steps = range(len(writer_indices)), GenerationConfig().sampler_steps
    pixels, sampling = measure_cpu_time(
        lambda: generator.sample(writers.tolist(), seeds, sampler_steps)
    )
    rate, peak = counter.get_total_flops() * steps / elapsed, measure_matmul_flops()
    print(f"Our step: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of a large matrix product's.")
    print_header("DDPM", "Training, s", "Steps", "Attributed, %", "Fréchet distance", "A sample, s")
    print_result("Ours", pixels, elapsed, steps, sampling / len(writer_indices))
    pixels, steps, sampling = run_diffusers(real, writer_indices, seconds)
    print_result("diffusers", pixels, seconds, steps, sampling)


if __name__ == "__main__":
    main()
