"""diffusers' DDPMScheduler is the oracle."""

import pytest
import torch
from diffusers import DDPMScheduler

from sigmodels.diffusion.schedule import NoiseLevel, run_reverse_process, select_inference_timesteps

NAMES = {"epsilon": "epsilon", "v": "v_prediction"}


def test_noising_and_the_v_target_match_diffusers():
    clean, noise = torch.randn(2, 4, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    timesteps, oracle = torch.tensor([0, 10, 500, 999]), DDPMScheduler()
    level = NoiseLevel.from_timesteps(timesteps)
    assert torch.allclose(
        level.add_noise(clean, noise), oracle.add_noise(clean, noise, timesteps), atol=1e-4
    )
    expected = oracle.get_velocity(clean, noise, timesteps)
    assert torch.allclose(level.compute_target("v", clean, noise), expected, atol=1e-4)


@pytest.mark.parametrize("prediction", NAMES)
@pytest.mark.parametrize("count", [18, 1000])
def test_the_sampler_follows_diffusers_step_for_step(prediction, count):
    def run_network(noisy, timestep):
        return torch.tanh(noisy.roll(1, -1) + timestep / 1000)

    def predict_original(noisy, timestep):
        level = NoiseLevel.from_timesteps(torch.tensor([timestep]))
        return level.predict_original(prediction, noisy, run_network(noisy, timestep)).clamp(-1, 1)

    timesteps = select_inference_timesteps(count)
    oracle = DDPMScheduler(prediction_type=NAMES[prediction], variance_type="fixed_small")
    oracle.set_timesteps(timesteps=timesteps)
    generator = torch.Generator().manual_seed(7)
    noisy = torch.randn(1, 1, 8, 8, generator=generator)
    noisy = oracle.add_noise(torch.zeros_like(noisy), noisy, torch.tensor(timesteps[:1]))
    for timestep in timesteps:
        step = oracle.step(run_network(noisy, timestep), timestep, noisy, generator=generator)
        noisy = step.prev_sample
    actual = run_reverse_process(predict_original, torch.zeros(1, 1, 8, 8), timesteps, [7])
    assert len(timesteps) == count
    assert torch.allclose(actual, step.pred_original_sample, atol=2e-3)
