"""Data-parallel training on one machine, with one process for each device."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
from torch import distributed, multiprocessing

from sigmodels.training.loop import TrainingContext

Result = TypeVar("Result")
PROCESS_GROUP_TIMEOUT = timedelta(minutes=10)


def run_distributed(train: Callable[[TrainingContext], Result], context: TrainingContext) -> Result:
    """Run the picklable `train` in `context.world_size` processes, and return rank 0's result."""
    if context.world_size == 1:
        return train(context)
    # All ranks are on one machine, so they listen only on the loopback interface.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    worker_context = TrainingContext(
        context.device, context.checkpoint, world_size=context.world_size
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        init_method = Path(temporary_directory, "rendezvous").as_uri()
        workers = multiprocessing.spawn(
            _run_worker,
            (train, worker_context, init_method),
            context.world_size - 1,
            join=False,
            daemon=True,
        )
        try:
            return _run_rank(train, context, init_method)
        finally:
            for process in workers.processes:
                process.kill()
                process.join()


def _run_worker(
    index: int,
    train: Callable[[TrainingContext], object],
    context: TrainingContext,
    init_method: str,
) -> None:
    _run_rank(train, replace(context, rank=index + 1), init_method)


def _run_rank(
    train: Callable[[TrainingContext], Result], context: TrainingContext, init_method: str
) -> Result:
    if context.device == "cuda":
        torch.cuda.set_device(context.rank)
    backend = distributed.get_default_backend_for_device(context.device)
    distributed.init_process_group(
        backend, init_method, PROCESS_GROUP_TIMEOUT, context.world_size, context.rank
    )
    try:
        return train(context)
    finally:
        distributed.destroy_process_group()
