"""The noise schedule of Ho et al. (2020): the forward process and ancestral sampling."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from sigmodels.diffusion.config import TIMESTEPS, Prediction

ALPHA_BAR = torch.cumprod(1 - torch.linspace(1e-4, 0.02, TIMESTEPS, dtype=torch.float64), 0)
SIGMA = ((1 - ALPHA_BAR) / ALPHA_BAR).sqrt()
"""The ratio of noise to signal at each timestep."""


@cache
def _get_tables(device: torch.device) -> tuple[Tensor, ...]:
    """Return the signal scales, noise scales and σ boundaries, cached on `device`."""
    with torch.inference_mode(False):
        tables = ALPHA_BAR, 1 - ALPHA_BAR, SIGMA[1:] * SIGMA[:-1]
        return tuple(table.sqrt().float().to(device) for table in tables)


class NoiseLevel(NamedTuple):
    """The scales of the signal and the noise at some timesteps, each of shape (N, 1, 1, 1)."""

    signal: Tensor
    noise: Tensor

    @classmethod
    def from_timesteps(cls, timesteps: Tensor) -> "NoiseLevel":
        signal, noise, _ = _get_tables(timesteps.device)
        return cls(*(table[timesteps].view(-1, 1, 1, 1) for table in (signal, noise)))

    def add_noise(self, clean: Tensor, noise: Tensor) -> Tensor:
        return self.signal * clean + self.noise * noise

    def compute_target(self, prediction: Prediction, clean: Tensor, noise: Tensor) -> Tensor:
        return noise if prediction == "epsilon" else self.signal * noise - self.noise * clean

    def predict_original(self, prediction: Prediction, noisy: Tensor, output: Tensor) -> Tensor:
        """Return the estimate of x_0 that the network's `output` implies."""
        if prediction == "epsilon":
            return (noisy - self.noise * output) / self.signal
        return self.signal * noisy - self.noise * output


def find_nearest_timesteps(sigmas: Tensor) -> Tensor:
    return torch.bucketize(sigmas.float(), _get_tables(sigmas.device)[2])


def select_inference_timesteps(count: int) -> list[int]:
    """Return all timesteps, or about `count` from σ = 60 to 0.04, evenly spaced in σ^(1/7).

    The spacing is that of Karras et al. (2022). Levels that fall on one timestep count once.
    """
    if count == TIMESTEPS:
        return list(reversed(range(TIMESTEPS)))
    sigmas = torch.linspace(60 ** (1 / 7), 0.04 ** (1 / 7), count) ** 7
    return sorted(set(find_nearest_timesteps(sigmas).tolist()), reverse=True)


def sample_posterior(
    noisy: Tensor, clean: Tensor, noise: Tensor, timestep: int, previous_timestep: int
) -> Tensor:
    """Sample q(x_previous | x_t, x_0): equations 6 and 7 of Ho et al., over any stride."""
    alpha_bar, previous_alpha_bar = float(ALPHA_BAR[timestep]), float(ALPHA_BAR[previous_timestep])
    beta = 1 - alpha_bar / previous_alpha_bar
    mean = (
        previous_alpha_bar**0.5 * beta * clean
        + (1 - beta) ** 0.5 * (1 - previous_alpha_bar) * noisy
    )
    variance = beta * (1 - previous_alpha_bar) / (1 - alpha_bar)
    return mean / (1 - alpha_bar) + variance**0.5 * noise


Denoiser = Callable[[Tensor, int], Tensor]
"""Maps noisy images and their timestep to an estimate of x_0."""


def run_reverse_process(
    denoise: Denoiser, start: Tensor, timesteps: Sequence[int], seeds: Sequence[int]
) -> Tensor:
    """Add noise to `start` at the first timestep, then denoise by ancestral sampling.

    Args:
        denoise: The x_0 predictor.
        start: Shape (N, 1, H, W).
        timesteps: In descending order.
        seeds: One for each image. Noise is sampled on the CPU, so a sample does not depend on its
            batch or device.

    Returns:
        The samples, in the shape of `start`.
    """
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def sample_noise() -> Tensor:
        samples = [torch.randn(start.shape[1:], generator=generator) for generator in generators]
        return torch.stack(samples).to(start.device)

    noisy = NoiseLevel.from_timesteps(torch.tensor([timesteps[0]], device=start.device)).add_noise(
        start, sample_noise()
    )
    for timestep, previous_timestep in pairwise(timesteps):
        noisy = sample_posterior(
            noisy, denoise(noisy, timestep), sample_noise(), timestep, previous_timestep
        )
    return denoise(noisy, timesteps[-1])
