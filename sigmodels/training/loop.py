"""The resumable training loop, and the device and callbacks that it runs with."""

import io
import math
import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal, Protocol

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.optim import Optimizer

from sigmodels.errors import BadInputError, InkproofError
from sigmodels.progress import ProgressCallback, ignore_progress
from sigmodels.seeds import derive_seed
from sigmodels.types import FrozenModel

HISTORY_LENGTH = 100
MIN_TRITON_CAPABILITY = 8, 0
MAX_GRADIENT_NORM = 1.0

Losses = Mapping[str, Tensor]
"""The loss terms of one step, by name. The term `loss` is minimised."""
LossHistory = dict[int, dict[str, float]]
"""The mean loss terms by step."""


class Checkpoint(Protocol):
    """A blob that is overwritten atomically."""

    def read(self) -> bytes | None: ...
    def write(self, content: bytes) -> None: ...


class ComputeConfig(FrozenModel):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """The device to train on. With `auto` it is an accelerator if there is one."""
    checkpoint_seconds: float = Field(20, ge=0)
    """The interval between the checkpoints from which an interrupted training resumes."""


def _ignore_arguments(*_: object) -> None:
    """Do nothing. Unlike a lambda, this callback is picklable."""


@dataclass(frozen=True)
class TrainingContext:
    """The device, checkpoint and callbacks of a training run. None of them changes its result."""

    device: str = "cpu"
    checkpoint: Checkpoint | None = None
    checkpoint_seconds: float = 20
    progress: ProgressCallback = ignore_progress
    log_metrics: Callable[[int, Mapping[str, float]], None] = _ignore_arguments
    on_resume: Callable[[int], None] = _ignore_arguments
    world_size: int = 1
    """The number of data-parallel processes, for trainers that support them."""
    rank: int = 0

    def shard_batch(self, batch: Tensor) -> Tensor:
        return batch[self.rank :: self.world_size]

    def wrap_network(self, network: nn.Module) -> Callable[..., Tensor]:
        """Return `network` in DistributedDataParallel and `torch.compile`, where they apply."""
        if self.world_size > 1:
            network = nn.parallel.DistributedDataParallel(network)
        return torch.compile(network) if self.device == "cuda" and can_compile() else network


def resolve_device(name: str) -> str:
    """Return the PyTorch device type for the setting `compute.device`.

    Args:
        name: `cpu`, `cuda`, `mps`, or `auto` for the available accelerator and otherwise the CPU.

    Raises:
        BadInputError: If `name` is an accelerator that PyTorch does not find.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    available_device = accelerator.type if accelerator else "cpu"
    if name not in {"auto", "cpu", available_device}:
        raise BadInputError(f"compute.device is set to {name}, but PyTorch finds no such device.")
    return available_device if name == "auto" else name


def can_compile() -> bool:
    """Return whether `torch.compile` works on this GPU. Triton needs a C compiler at run time."""
    has_compiler = any(map(shutil.which, [os.environ.get("CC", "gcc"), "clang"]))
    return (
        has_compiler
        and bool(find_spec("triton"))
        and torch.cuda.get_device_capability() >= MIN_TRITON_CAPABILITY
    )


def has_bfloat16(device: str) -> bool:
    """Return whether `device` has native bfloat16. Emulation is slower than float32."""
    if device == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def use_mixed_precision(device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device))


def run_training_loop(
    model: nn.Module,
    optimizers: Sequence[Optimizer],
    compute_losses: Callable[[int], Losses],
    *,
    steps: int,
    decay_fraction: float,
    seed: int,
    context: TrainingContext,
    after_update: Callable[[int], None] = _ignore_arguments,
    step_range: range | None = None,
) -> None:
    """Train `model` in place, resuming from `context.checkpoint` if it has one.

    Each step reseeds torch and sets its own learning rate, so the weights and the optimizer states
    are the only state, and a resumed run ends with the same weights as an uninterrupted one.

    Args:
        model: Holds every parameter that is trained or checkpointed.
        optimizers: Their initial learning rates are the peaks of the schedule.
        compute_losses: Maps a step index to that step's loss terms.
        steps: The length of the learning rate schedule.
        decay_fraction: The final fraction of `steps` over which the learning rate decays to zero.
        seed: The base of each step's seed.
        context: The device, checkpoint and callbacks.
        after_update: Called with the step index after each optimizer step.
        step_range: The steps to run, such as one federated round. The default is all of them.
    """
    torch.backends.cudnn.benchmark = True  # All batches have the same shape.
    history = load_checkpoint(model, optimizers, context)
    if step_range is None:
        step_range = range(steps)
    saved_at = time.monotonic()
    recent_losses = []
    for step in range(max(history, default=step_range.start), step_range.stop):
        torch.manual_seed(derive_seed(seed, step))
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                peak_lr = group.setdefault("peak_lr", group["lr"])
                group["lr"] = peak_lr * compute_learning_rate_factor(step, steps, decay_fraction)
        with use_mixed_precision(context.device):
            losses = compute_losses(step)
        model.zero_grad()
        losses["loss"].backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        for optimizer in optimizers:
            optimizer.step()
        after_update(step)

        completed = step + 1
        recent_losses.append(torch.stack([term.detach() for term in losses.values()]))
        elapsed = time.monotonic() - saved_at
        should_save = completed == step_range.stop or elapsed >= context.checkpoint_seconds
        if should_save or completed % math.ceil(steps / HISTORY_LENGTH) == 0:
            mean_losses = torch.stack(recent_losses).mean(0).tolist()
            history[completed] = dict(zip(losses, mean_losses, strict=True))
            recent_losses.clear()
            if not math.isfinite(history[completed]["loss"]):
                raise InkproofError(
                    f"Training diverged by step {completed}. Lower the learning rate."
                )
            context.log_metrics(completed, history[completed])
        if should_save:
            save_checkpoint(model, optimizers, history, context)
            saved_at = time.monotonic()
        context.progress(completed, steps)


def compute_learning_rate_factor(step: int, steps: int, decay_fraction: float) -> float:
    """Return the warmup-stable-decay schedule at `step`, between 0 and 1."""
    warmup = (step + 1) / min(100, max(1, steps // 20))
    decay = (steps - step) / max(1, decay_fraction * steps)
    return min(warmup, 1, decay)


def save_checkpoint(
    model: nn.Module,
    optimizers: Sequence[Optimizer],
    history: LossHistory,
    context: TrainingContext,
) -> None:
    """Write the training state to `context.checkpoint`, from rank 0 only."""
    if context.checkpoint and context.rank == 0:
        states = [optimizer.state_dict() for optimizer in optimizers]
        buffer = io.BytesIO()
        torch.save({"model": model.state_dict(), "moments": states, "curve": history}, buffer)
        context.checkpoint.write(buffer.getvalue())


def load_checkpoint(
    model: nn.Module, optimizers: Sequence[Optimizer], context: TrainingContext
) -> LossHistory:
    """Restore the training state, and return its loss history, or `{}` with no checkpoint."""
    content = context.checkpoint.read() if context.checkpoint else None
    if content is None:
        return {}
    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    model.load_state_dict(state["model"])
    for optimizer, optimizer_state in zip(optimizers, state["moments"], strict=True):
        optimizer.load_state_dict(optimizer_state)
    for step, losses in state["curve"].items():
        context.log_metrics(step, losses)
    context.on_resume(max(state["curve"]))
    return state["curve"]
