"""The matcher's projection head, its differentiable match cost and its loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigmodels.inference.features import DESCRIPTOR_SIZE

QUERY_CELL_COUNT = 48
"""The number of cells that training samples from each questioned image."""
LOGIT_SCALE = 8


class Cells(NamedTuple):
    """Positions (..., cells, 2) and whitened descriptors (..., cells, channels), as tensors."""

    positions: Tensor
    descriptors: Tensor


def _create_zero_linear(in_features: int) -> nn.Linear:
    layer = nn.Linear(in_features, DESCRIPTOR_SIZE, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class ProjectionHead(nn.Module):
    """A residual MLP, initialized to the identity so that a small training set changes little."""

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(DESCRIPTOR_SIZE, width), nn.ReLU(), _create_zero_linear(width))
            for width in hidden
        )
        self.linear = _create_zero_linear(DESCRIPTOR_SIZE)
        self.fluency = nn.Buffer(torch.zeros(DESCRIPTOR_SIZE))  # The line-quality weights.

    def forward(self, descriptors: Tensor) -> Tensor:
        """Project and L2-normalize descriptors of shape (..., channels)."""
        for block in self.blocks:
            descriptors = descriptors + block(descriptors)
        return functional.normalize(descriptors + self.linear(descriptors), dim=-1)

    def compute_match_costs(self, references: Cells, query: Cells, spatial_weight: float) -> Tensor:
        """Compute the forward costs of `matching.compute_match_costs`, with gradients.

        Args:
            references: Shape (references, cells, ...).
            query: Shape (query_cells, ...).
            spatial_weight: The cost per unit of squared distance between matched cells.

        Returns:
            Shape (references, query_cells).
        """
        projected = self(query.descriptors)
        with torch.no_grad():  # Only the selected matches need a gradient, not the search.
            penalty = spatial_weight * references.positions.square().sum(dim=-1, keepdim=True)
            scaled_positions = 2 * spatial_weight * references.positions
            keys = torch.cat([self(references.descriptors), scaled_positions, -penalty], dim=-1)
            queries = torch.cat([projected, query.positions, torch.ones_like(projected[:, :1])], -1)
            nearest = (keys @ queries.T).max(dim=1).indices
        rows = torch.arange(len(nearest), device=nearest.device)[:, None]
        displacement = (references.positions[rows, nearest] - query.positions).square().sum(dim=-1)
        cosine = (self(references.descriptors[rows, nearest]) * projected).sum(dim=-1)
        return 1 - cosine + spatial_weight * displacement

    def estimate_distances(
        self, cells: Cells, weights: Tensor, reference_count: int, spatial_weight: float
    ) -> Tensor:
        """Estimate the mean forward cost from `QUERY_CELL_COUNT` cells, sampled by `weights`.

        Returns:
            Shape (reference_count, images): from each of the first images to every image.
        """
        sampled = torch.multinomial(weights + 1e-9, QUERY_CELL_COUNT, replacement=True)[..., None]
        query = Cells(*(tensor.take_along_dim(sampled, dim=1).flatten(0, 1) for tensor in cells))
        references = Cells(*(tensor[:reference_count] for tensor in cells))
        costs = self.compute_match_costs(references, query, spatial_weight)
        return costs.view(reference_count, len(weights), QUERY_CELL_COUNT).mean(dim=-1)


def compute_ranking_loss(distances: Sequence[Tensor]) -> Tensor:
    """Penalize genuine pairs that are farther apart than forged pairs.

    One term ranks the pairs of each reference. The other ranks pairs across writers, so that one
    threshold suits all writers.

    Args:
        distances: One output of `ProjectionHead.estimate_distances` per episode.
    """
    episode_losses = []
    all_genuine = []
    all_forged = []
    for episode in distances:
        count = len(episode)
        logits = LOGIT_SCALE * episode.log()
        off_diagonal = ~torch.eye(count, dtype=torch.bool, device=logits.device)
        genuine = logits[:, :count][off_diagonal].view(count, -1)
        forged = logits[:, count:]
        episode_losses.append(functional.softplus(genuine[:, :, None] - forged[:, None]).mean())
        all_genuine.append(genuine.flatten())
        all_forged.append(forged.flatten())
    margins = torch.cat(all_genuine)[:, None] - torch.cat(all_forged)
    return torch.stack(episode_losses).mean() + functional.softplus(margins).mean()
