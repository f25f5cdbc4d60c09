"""Connects a step's training to its device, its checkpoint and its MLflow run."""

import torch
from zenml import get_step_context

from sigmodels.training.loop import ComputeConfig, TrainingContext, resolve_device
from steps.storage import get_blob_store
from steps.tracking import TrackedRun


def create_training_context(
    run: TrackedRun, compute: ComputeConfig, data_parallel: bool = False
) -> TrainingContext:
    """Create the context of the current step.

    The checkpoint is named by the step's cache key, so only identical work resumes from it.

    Args:
        run: Receives the progress and the loss curves.
        compute: Selects the device and the checkpoint interval.
        data_parallel: Whether to train on every visible GPU.
    """
    device = resolve_device(compute.device)
    return TrainingContext(
        device=device,
        checkpoint=get_blob_store()[f"checkpoints/{get_step_context().step_run.cache_key}.pt"],
        checkpoint_seconds=compute.checkpoint_seconds,
        progress=run.progress,
        log_metrics=run.log_step_metrics,
        on_resume=lambda step: run.set_tag("resumed_at_step", str(step)),
        world_size=torch.cuda.device_count() if data_parallel and device == "cuda" else 1,
    )
