"""Muon for convolutions. PyTorch's own takes only matrices, and is slow without bfloat16."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from sigmodels.training.loop import has_bfloat16


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with the update of each flattened kernel orthogonalised."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, momentum: float = 0.95) -> None:
        super().__init__(kernels, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - group["momentum"])
                direction = kernel.grad.lerp(velocity, group["momentum"]).flatten(1)
                kernel.sub_(
                    orthogonalize_matrix(direction).reshape(kernel.shape), alpha=group["lr"]
                )


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1 by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    if has_bfloat16(matrix.device.type):
        matrix = matrix.bfloat16()
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix.float()
