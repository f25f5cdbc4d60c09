import numpy as np
import pytest
from torch import nn

from sigmodels.training.epochs import TrainingPhase, train_in_phases
from sigmodels.training.loop import TrainingContext


def test_a_plateau_halves_the_learning_rate_then_stops_and_restores_the_best_weights():
    """Under a constant gradient, Adam moves by its learning rate. Validation is best at 2."""
    nn.init.zeros_((layer := nn.Linear(1, 1, bias=False)).weight)
    history = {}

    def compute_loss(indices):
        return (layer.weight.sum() - 2).abs() if indices[0] else -layer.weight.sum()

    context = TrainingContext(log_metrics=history.__setitem__)
    train_in_phases(
        [TrainingPhase(layer, 10, 1.0, compute_loss)], np.array([0]), np.array([1]), 1, 0, context
    )
    losses = [metrics["validation_loss"] for metrics in history.values()]
    assert losses == pytest.approx([1, 0, 1, 2, 2.5], abs=1e-4)
    assert layer.weight.item() == pytest.approx(2, abs=1e-4)
