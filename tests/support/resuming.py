"""Asserts that an interrupted training resumes to the weights of an uninterrupted one."""

import pytest
import torch

from sigmodels.storage.blobs import BlobStore
from sigmodels.training.loop import TrainingContext


def assert_resumes_exactly(fit, directory, stop_after=3):
    """`fit` takes a `TrainingContext` and returns the trained network."""

    def interrupt_training(done, total):
        if done == stop_after:
            raise KeyboardInterrupt

    checkpoint = BlobStore(str(directory))["checkpoint"]
    with pytest.raises(KeyboardInterrupt):
        fit(
            TrainingContext(
                checkpoint=checkpoint, checkpoint_seconds=0, progress=interrupt_training
            )
        )
    steps = []
    resumed = fit(
        TrainingContext(checkpoint=checkpoint, progress=lambda done, _: steps.append(done))
    )
    assert steps[0] == stop_after + 1
    expected = fit(TrainingContext()).state_dict()
    torch.testing.assert_close(resumed.state_dict(), expected, rtol=0, atol=0)
