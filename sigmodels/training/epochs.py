"""Epoch-based training, with early stopping and learning rate reduction on a plateau."""

import copy
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sigmodels.seeds import create_rng, derive_seed
from sigmodels.training.loop import (
    TrainingContext,
    load_checkpoint,
    save_checkpoint,
    use_mixed_precision,
)
from sigmodels.types import IndexArray

EPOCHS_TO_HALVE, EPOCHS_TO_STOP = 2, 3
"""Consecutive epochs in which the validation loss does not improve."""


class TrainingPhase(NamedTuple):
    module: nn.Module
    epochs: int
    learning_rate: float
    compute_loss: Callable[[IndexArray], Tensor]


def train_in_phases(
    phases: Sequence[TrainingPhase],
    train_indices: IndexArray,
    validation_indices: IndexArray,
    batch_size: int,
    seed: int,
    context: TrainingContext,
) -> None:
    """Run `phases` in order. Each restores its best weights, and freezes batch norm statistics.

    Args:
        phases: The module, epoch limit, learning rate and loss of each phase.
        train_indices: The examples to train on, shape (examples,).
        validation_indices: The examples that drive early stopping, shape (examples,).
        batch_size: The number of indices in each call of a phase's `compute_loss`.
        seed: The base of each epoch's seed.
        context: The device, checkpoint and callbacks.
    """
    best_modules = [copy.deepcopy(phase.module) for phase in phases]
    state = nn.ModuleList([*(phase.module for phase in phases), *best_modules])
    optimizers = [torch.optim.Adam(phase.module.parameters()) for phase in phases]
    history = load_checkpoint(state, optimizers, context)
    last_epochs = list(accumulate(phase.epochs for phase in phases))

    def run_epoch(
        phase: TrainingPhase, indices: IndexArray, optimizer: torch.optim.Adam | None
    ) -> float:
        for module in phase.module.modules():
            module.training = bool(optimizer) and isinstance(module, nn.Dropout)
        total_loss = 0.0
        for batch in np.split(indices, range(batch_size, len(indices), batch_size)):
            with torch.set_grad_enabled(bool(optimizer)), use_mixed_precision(context.device):
                loss = phase.compute_loss(batch)
            if optimizer:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            total_loss += loss.item() * len(batch)
        return total_loss / len(indices)

    for phase, optimizer, best_module, last_epoch in zip(
        phases, optimizers, best_modules, last_epochs, strict=True
    ):
        best_loss = np.inf
        stale_epochs = 0
        learning_rate = phase.learning_rate
        for epoch in range(last_epoch - phase.epochs + 1, last_epoch + 1):
            if is_new := epoch not in history:
                torch.manual_seed(derive_seed(seed, epoch))
                optimizer.param_groups[0]["lr"] = learning_rate
                shuffled_indices = create_rng(seed, epoch).permutation(train_indices)
                history[epoch] = {
                    "loss": run_epoch(phase, shuffled_indices, optimizer),
                    "validation_loss": run_epoch(phase, validation_indices, None),
                }
            stale_epochs = 0 if history[epoch]["validation_loss"] < best_loss else stale_epochs + 1
            best_loss = min(best_loss, history[epoch]["validation_loss"])
            if stale_epochs == EPOCHS_TO_HALVE:
                learning_rate /= 2
            if is_new:
                if not stale_epochs:
                    best_module.load_state_dict(phase.module.state_dict())
                if epoch == last_epoch or stale_epochs == EPOCHS_TO_STOP:
                    phase.module.load_state_dict(best_module.state_dict())
                context.log_metrics(epoch, history[epoch])
                save_checkpoint(state, optimizers, history, context)
                context.progress(epoch, last_epochs[-1])
            if stale_epochs == EPOCHS_TO_STOP:
                break
