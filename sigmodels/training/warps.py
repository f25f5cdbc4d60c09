"""Writer-level augmentation: random flips, affine transforms and elastic warps."""

import torch
from torch import Tensor
from torch.nn import functional

from sigmodels.training.tensors import use_full_precision

AFFINE_DEVIATIONS = (0.12, 0.18, 0.03), (0.12, 0.12, 0.03)
ELASTIC_DEVIATION = 0.075


def warp_writers(stacks: Tensor) -> Tensor:
    """Apply one random flip and warp to all images of each writer.

    This preserves the variation within a writer and changes the shape of the name, so a network
    cannot memorise the training writers.

    Args:
        stacks: Shape (writers, images, height, width).

    Returns:
        The warped images, in the same shape.
    """
    count = len(stacks)
    device = stacks.device
    with use_full_precision(stacks):
        flips = 2.0 * torch.randint(2, (count, 2, 1), device=device) - 1
        offsets = stacks.new_tensor(AFFINE_DEVIATIONS) * torch.randn(count, 2, 3, device=device)
        affine = flips * (torch.eye(2, 3, device=device) + offsets)
        grid = functional.affine_grid(affine, list(stacks.shape), align_corners=False)
        knots = ELASTIC_DEVIATION * torch.randn(count, 2, 3, 5, device=device)
        elastic = functional.interpolate(
            knots, stacks.shape[2:], mode="bicubic", align_corners=True
        )
        return functional.grid_sample(
            stacks, grid + elastic.permute(0, 2, 3, 1), align_corners=False
        )
