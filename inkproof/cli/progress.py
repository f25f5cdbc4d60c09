"""Progress on standard error: a bar on a terminal, and otherwise an occasional line."""

import time

from rich import progress as bars
from rich.console import Console

from inkproof.api.common import (
    LOG_INTERVAL_SECONDS,
    TASK_WIDTH,
    ProgressEvent,
    format_duration,
    log_info,
)


class ProgressDisplay:
    """A progress listener that shows one bar for each running task."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(20),
            bars.TextColumn("{task.fields[remaining]}"),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task_ids: list[tuple[str, bars.TaskID]] = []
        self._last_log_time = time.monotonic()

    def __call__(self, event: ProgressEvent) -> None:
        if event.state == "started":
            task_id = self._bars.add_task(event.task.ljust(TASK_WIDTH), total=None, remaining="")
            self._task_ids.append((event.task, task_id))
            self._last_log_time = time.monotonic()
            self._bars.start()
            return
        task_id = dict(self._task_ids)[event.task]
        if event.state != "running":
            self._task_ids.remove((event.task, task_id))
            self._bars.remove_task(task_id)
            if not self._task_ids and not self._bars.disable:
                self._bars.stop()
        elif event.remaining_seconds is not None:
            remaining = f"{format_duration(event.remaining_seconds)} left"
            self._bars.update(task_id, completed=event.done, total=event.total, remaining=remaining)
            if self._bars.disable and time.monotonic() - self._last_log_time > LOG_INTERVAL_SECONDS:
                log_info(f"  {event.task}: {event.done:,} of {event.total:,}, {remaining}")
                self._last_log_time = time.monotonic()
