"""The denoising loss and its auxiliary term: equation 12 of Hong et al."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sigmodels.diffusion.conditions import Condition, ExampleSampler
from sigmodels.diffusion.config import TIMESTEPS, DiffusionConfig
from sigmodels.diffusion.generator import Generator
from sigmodels.diffusion.schedule import NoiseLevel, find_nearest_timesteps
from sigmodels.training.loop import Losses, TrainingContext

Classifier = Callable[[Tensor, Tensor], Tensor]
"""For each pair of images, the probability that the second is a forgery of the first."""

LOG_SIGMA_MEAN, LOG_SIGMA_DEVIATION = 0.9, 1.1
MODERATE_SIGMAS = 1.0, 3.0
"""Noise levels at which a signature's outline is visible and its detail is still uncertain."""


class Batch(NamedTuple):
    images: Tensor
    condition: Condition
    timesteps: Tensor
    noise: Tensor

    @classmethod
    def from_sampler(cls, sampler: ExampleSampler, config: DiffusionConfig) -> "Batch":
        images, condition = sampler.sample_batch(config.batch)
        return cls(
            images, condition, sample_timesteps(config, images.device), torch.randn_like(images)
        )

    def select_shard(self, context: TrainingContext) -> "Batch":
        """Return this rank's shard. Every rank samples the same full batch."""
        condition = Condition(*map(context.shard_batch, self.condition))
        return Batch(
            context.shard_batch(self.images), condition, *map(context.shard_batch, self[2:])
        )


def sample_timesteps(config: DiffusionConfig, device: torch.device) -> Tensor:
    """Return a timestep for each image, shape (batch,). The auxiliary loss's images come first."""
    sigmas = torch.empty(config.batch, device=device)
    if config.noise_levels == "uniform":
        timesteps = torch.randint(TIMESTEPS, (config.batch,), device=device)
    else:
        timesteps = find_nearest_timesteps(sigmas.log_normal_(LOG_SIGMA_MEAN, LOG_SIGMA_DEVIATION))
    if config.auxiliary.at == "moderate_noise":
        auxiliary_count = _count_auxiliary_images(config, config.batch)
        timesteps[:auxiliary_count] = find_nearest_timesteps(
            sigmas[:auxiliary_count].uniform_(*MODERATE_SIGMAS)
        )
    return timesteps


def compute_diffusion_losses(
    generator: Generator, unet: Callable[..., Tensor], classifier: Classifier, batch: Batch
) -> Losses:
    """Compute equation 12 for one batch.

    Args:
        generator: Provides the configuration and the image normalisation.
        unet: The generator's U-Net, possibly compiled or wrapped for data parallelism.
        classifier: The frozen forgery classifier.
        batch: Images and noise of shape (N, 1, H, W), with their conditions and timesteps.

    Returns:
        The scalar terms `denoising` and `auxiliary`, and their weighted sum `loss`.
    """
    config = generator.config
    level = NoiseLevel.from_timesteps(batch.timesteps)
    clean = generator.normalize_images(batch.images)
    noisy = level.add_noise(clean, batch.noise)
    output = unet(noisy, batch.timesteps, generator.normalize_condition(batch.condition)).float()
    denoising = functional.mse_loss(
        output, level.compute_target(config.prediction, clean, batch.noise)
    )
    auxiliary = torch.zeros_like(denoising)
    as_published = config.auxiliary.at == "first_step"
    selection = (
        batch.timesteps == 0 if as_published else slice(_count_auxiliary_images(config, len(clean)))
    )
    if config.auxiliary.weight and len(originals := batch.images[selection]):
        estimates = generator.denormalize_images(
            level.predict_original(config.prediction, noisy, output)
        )
        auxiliary = classifier(originals, estimates[selection]).mean()
    loss = denoising + config.auxiliary.weight * auxiliary
    return {"loss": loss, "denoising": denoising, "auxiliary": auxiliary}


def _count_auxiliary_images(config: DiffusionConfig, batch_size: int) -> int:
    return math.ceil(config.auxiliary.batch_share * batch_size)
