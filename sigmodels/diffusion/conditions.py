"""The denoiser's writer conditioning, and the sampler of training examples."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sigmodels.data.dataset import ImageDataset
from sigmodels.training.warps import warp_writers

UNKNOWN_WRITER = -1
"""The writer index of a person who is not in the training set."""
MAX_CONDITION_REFERENCES = 12
UNKNOWN_WRITER_PROBABILITY = 0.75
ANCHOR_DROPOUT = 0.1


class Condition(NamedTuple):
    writer_indices: Tensor
    means: Tensor
    """The mean of each writer's references, shape (N, 1, H, W)."""
    anchors: Tensor
    """One reference or a blank image, shape (N, 1, H, W). It shows strokes that the mean blurs."""


class ExampleSampler:
    """Samples training images from device memory, each with a leave-one-out condition."""

    def __init__(self, genuine: ImageDataset, unknown_writers: bool, device: str) -> None:
        writers = [indices.genuine for indices in genuine.indices_by_writer.values()]
        counts = torch.tensor([len(indices) for indices in writers], device=device)
        self._pixels = torch.tensor(genuine.pixels[np.concatenate(writers)], device=device)
        self._writer_indices = torch.repeat_interleave(counts)
        self._counts = counts
        self._starts = counts.cumsum(0) - counts
        self._offsets = torch.arange(max(map(len, writers)), device=device)
        self._unknown_writers = unknown_writers

    def sample_batch(self, batch_size: int) -> tuple[Tensor, Condition]:
        """Return target images of shape (batch_size, 1, H, W) in [0, 1], and their conditions."""

        def sample_uniform() -> Tensor:
            return torch.rand(batch_size, device=self._pixels.device)

        targets = torch.randint(len(self._pixels), (batch_size,), device=self._pixels.device)
        writer_indices = self._writer_indices[targets]
        indices, mask = self._sample_references(
            targets, MAX_CONDITION_REFERENCES ** sample_uniform()
        )
        references = self._pixels[indices] * mask[..., None, None]
        means = references.sum(dim=1) / mask.sum(dim=1).clamp_min(1)[:, None, None]
        anchors = references[:, 0] * (sample_uniform() >= ANCHOR_DROPOUT)[:, None, None]
        stack = torch.stack([self._pixels[targets], means, anchors], dim=1) / 255
        if self._unknown_writers:
            # A flipped and warped writer is a new identity, described only by its references.
            is_unknown = sample_uniform() < UNKNOWN_WRITER_PROBABILITY
            stack = torch.where(is_unknown[:, None, None, None], warp_writers(stack), stack)
            writer_indices = torch.where(is_unknown, UNKNOWN_WRITER, writer_indices)
        images, means, anchors = stack.split(1, dim=1)
        return images, Condition(writer_indices, means, anchors)

    def _sample_references(
        self, targets: Tensor, reference_counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return shuffled image indices of each target's writer, and a mask of those to use."""
        starts = self._starts[self._writer_indices[targets], None]
        counts = self._counts[self._writer_indices[targets], None]
        is_candidate = (self._offsets < counts) & (starts + self._offsets != targets[:, None])
        priorities = (1 + torch.rand(is_candidate.shape, device=is_candidate.device)) * is_candidate
        priorities, offsets = priorities.topk(
            min(MAX_CONDITION_REFERENCES, len(self._offsets)), dim=1
        )
        mask = (priorities > 0) & (
            self._offsets[:MAX_CONDITION_REFERENCES] < reference_counts.round()[:, None]
        )
        return starts + offsets * mask, mask
