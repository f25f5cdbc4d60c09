"""The denoising network. Its configuration makes it the published U-Net or the small one."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.diffusion.conditions import UNKNOWN_WRITER, Condition
from sigmodels.diffusion.config import UNetConfig

NORM_GROUPS = 8


def _initialize_zeros(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(NORM_GROUPS, width)
        self.attend = nn.MultiheadAttention(width, math.gcd(width // 8, 8), batch_first=True)
        nn.init.zeros_(self.attend.out_proj.weight)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x).flatten(2).mT
        attended, _ = self.attend(tokens, tokens, tokens, need_weights=False)
        return x + attended.mT.reshape(x.shape)


class ResidualBlock(nn.Module):
    """Two convolutions, with FiLM conditioning on the timestep and the writer between them."""

    def __init__(self, inputs: int, width: int, embedding: int, attention: bool) -> None:
        super().__init__()
        self.project = nn.Identity() if inputs == width else nn.Conv2d(inputs, width, 1)
        self.first_norm = nn.GroupNorm(NORM_GROUPS, width)
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second_norm = nn.GroupNorm(NORM_GROUPS, width, affine=False)
        self.modulate = nn.Linear(embedding, 2 * width)
        self.second = _initialize_zeros(nn.Conv2d(width, width, 3, padding=1))
        self.attention = SelfAttention(width) if attention else nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        x = self.project(x)
        scale, shift = self.modulate(embedding)[:, :, None, None].chunk(2, dim=1)
        hidden = self.second_norm(self.first(functional.silu(self.first_norm(x))))
        hidden = functional.silu(torch.addcmul(shift, hidden, 1 + scale))
        return self.attention(x + self.second(hidden))


class UNet(nn.Module):
    def __init__(self, config: UNetConfig, writers: int) -> None:
        super().__init__()
        self.config = config
        size, patch, widths = config.embedding, config.patch, config.widths
        self.writer_codes = nn.Embedding(writers, size)
        self.embed = nn.Sequential(nn.Linear(2 * size, size), nn.SiLU())
        kernel, padding = (2 * patch, patch // 2) if patch > 1 else (3, 1)
        self.stem = nn.Conv2d(
            1 + config.mean_image + config.supports_unknown_writers,
            widths[0],
            kernel,
            patch,
            padding,
        )

        # Every encoder block has a skip connection to its decoder block.
        self.levels = [level for level, count in enumerate(config.blocks) for _ in range(count)]
        current = widths[0]

        def create_block(level: int, skipped: int = 0) -> ResidualBlock:
            nonlocal current
            inputs, current = current + skipped, widths[level]
            attention = level >= len(widths) - config.attention_levels
            return ResidualBlock(inputs, current, size, attention)

        self.down = nn.ModuleList(create_block(level) for level in self.levels)
        self.middle = nn.ModuleList(
            create_block(self.levels[-1]) for _ in range(config.middle_blocks)
        )
        self.up = nn.ModuleList(
            create_block(level, widths[level]) for level in reversed(self.levels)
        )
        self.head = nn.Sequential(
            _initialize_zeros(nn.Conv2d(current, patch**2, 3, padding=1)), nn.PixelShuffle(patch)
        )

    def forward(self, noisy: Tensor, timesteps: Tensor, condition: Condition) -> Tensor:
        """Predict the noise or velocity of `noisy`, shape (N, 1, H, W), at `timesteps` (N,)."""
        time = embed_timesteps(timesteps, self.config.embedding)
        writer_indices, means, anchors = condition
        writers = (
            self.writer_codes(writer_indices.clamp_min(0))
            * (writer_indices != UNKNOWN_WRITER)[:, None]
        )
        embedding = self.embed(torch.cat([time, writers], dim=1))
        x = torch.cat([noisy, means, anchors][: self.stem.in_channels], dim=1)
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        skips = []
        for block, level, previous_level in zip(
            self.down, self.levels, [0, *self.levels], strict=False
        ):
            x = block(functional.avg_pool2d(x, 2) if level > previous_level else x, embedding)
            skips.append(x)
        for block in self.middle:
            x = block(x, embedding)
        for block, skip in zip(self.up, reversed(skips), strict=True):
            if x.shape[2:] != skip.shape[2:]:
                x = functional.interpolate(x, scale_factor=2)
            x = block(torch.cat([x, skip], dim=1), embedding)
        return self.head(x)

    def get_block_kernels(self) -> list[Tensor]:
        blocks = [module for module in self.modules() if isinstance(module, ResidualBlock)]
        return [layer.weight for block in blocks for layer in (block.first, block.second)]


def embed_timesteps(timesteps: Tensor, size: int) -> Tensor:
    """Equation 11 of Hong et al."""
    frequencies = 10_000 ** (-torch.arange(0, size, 2, device=timesteps.device) / size)
    angles = timesteps[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)
