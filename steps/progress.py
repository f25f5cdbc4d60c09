"""Logging and progress reporting for the API and the pipeline steps. Neither prints."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal

from sigmodels.progress import ProgressCallback

LOG_INTERVAL_SECONDS = 30
TASK_WIDTH = 40

logger = logging.getLogger("inkproof")
logger.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class ProgressEvent:
    """The `state` of a long `task`, with the units `done` and their `total`, if it is known."""

    task: str
    state: Literal["started", "running", "finished", "failed"] = "started"
    done: int = 0
    total: int | None = None
    elapsed_seconds: float = 0
    remaining_seconds: float | None = None


ProgressListener = Callable[[ProgressEvent], None]
_listener = ContextVar[ProgressListener | None]("progress_listener", default=None)


def format_duration(seconds: float) -> str:
    """Format `seconds` in seconds, minutes or hours, whichever is easiest to read."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 120 else f"{seconds / 3600:,.1f} h"


def log_info(text: str) -> None:
    """Log `text` at level INFO to the logger `inkproof`."""
    logger.info(text)


def log_to_stderr() -> None:
    """Write the log to standard error, in a process that runs only Inkproof."""
    set_log_handler(logging.StreamHandler())


def set_log_handler(handler: logging.Handler) -> None:
    """Make `handler` the only destination of the log, in a process that runs only Inkproof."""
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Send this thread's progress events to `listener`. None keeps the current listener."""
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def get_progress_listener() -> ProgressListener | None:
    """Return the listener that receives this thread's progress events, if there is one."""
    return _listener.get()


@contextmanager
def track_progress(task: str) -> Iterator[ProgressCallback]:
    """Report the start, progress and end of `task`.

    Events go to the current progress listener. The end is also logged, and so is the progress,
    every `LOG_INTERVAL_SECONDS`, if there is no listener.

    Yields:
        A function for the task to call with the units done and their total.
    """
    listener = get_progress_listener()
    send_event = listener or (lambda event: None)
    event = ProgressEvent(task)
    start_time = last_log_time = time.monotonic()
    first_update: ProgressEvent | None = None

    def update_progress(done: int, total: int) -> None:
        nonlocal event, first_update, last_log_time
        now = time.monotonic()
        event = ProgressEvent(task, "running", done, total, now - start_time)
        first_update = first_update or event  # A resumed task does not start at zero.
        if done > first_update.done:
            seconds = event.elapsed_seconds - first_update.elapsed_seconds
            remaining = seconds / (done - first_update.done) * (total - done)
            event = replace(event, remaining_seconds=remaining)
            if not listener and now - last_log_time > LOG_INTERVAL_SECONDS:
                log_info(f"  {task}: {done:,} of {total:,}, {format_duration(remaining)} left")
                last_log_time = now
        send_event(event)

    send_event(event)
    try:
        yield update_progress
    except BaseException:
        send_event(replace(event, state="failed"))
        raise
    elapsed = time.monotonic() - start_time
    send_event(replace(event, state="finished", elapsed_seconds=elapsed))
    log_info(f"✓ {task.ljust(TASK_WIDTH)} {format_duration(elapsed)}")
