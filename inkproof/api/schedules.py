"""Schedules that retrain or monitor unattended."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from inkproof.api.child_process import run_in_child_process
from inkproof.api.client import Client
from inkproof.api.inputs import PathLike, Settings, to_assignments, to_source_uris
from pipelines.schedules import management
from pipelines.schedules.schedule import (
    Schedule,
    ScheduledRun,
    normalize_cron,
    validate_webhook_url,
)
from sigmodels.errors import BadInputError

__all__ = ["DEFAULT_MAX_SHRINK", "Schedule", "ScheduledRun"]

DEFAULT_MAX_SHRINK = 20


def create_schedule(
    client: Client,
    name: str,
    cron: str,
    data: PathLike | Iterable[PathLike] = (),
    *,
    monitor: bool = False,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Settings = (),
    judge_on: PathLike | Iterable[PathLike] = (),
    max_shrink: float = DEFAULT_MAX_SHRINK,
    webhook: str | None = None,
) -> dict[str, str]:
    """Store a schedule. On a cluster, also create its CronJob or recurring run.

    Args:
        name: Up to 40 lowercase letters, digits and hyphens.
        cron: A five-field cron expression.
        data: The sources to train on.
        monitor: Run the monitor. A schedule that trains on `enrolled` always does.
        preset: As for `train`.
        config: As for `train`.
        settings: As for `train`.
        judge_on: As for `train`.
        max_shrink: The percentage of the data that may disappear before a run fails.
        webhook: The URL to notify of a failure, a promotion or a change in traffic.

    Returns:
        The `cron_line` to install on this machine, or the object that was `made` on the cluster.
    """
    if not 0 <= max_shrink <= 100:
        raise BadInputError(f"max_shrink is {max_shrink}, but must be between 0 and 100.")
    schedule = Schedule(
        name=name,
        cron=normalize_cron(cron),
        sources=to_source_uris(data),
        monitor=monitor,
        judge_on=to_source_uris(judge_on),
        preset=preset,
        config_file=Path(config).absolute() if config else None,
        assignments=to_assignments(settings),
        max_shrink_percent=max_shrink,
        webhook=validate_webhook_url(webhook),
    )
    return run_in_child_process(
        partial(management.create_schedule, schedule, client.stack, client.workspace)
    )


def list_schedules(client: Client) -> list[Schedule]:
    """List the stack's schedules, each with the state of its last run."""
    return Schedule.load_all(client.model_store.blobs)


def delete_schedule(client: Client, name: str) -> None:
    """Delete the schedule `name`. A local schedule's crontab line must be removed by hand."""
    run_in_child_process(partial(management.delete_schedule, name, client.stack, client.workspace))


def run_schedule(client: Client, name: str, *, accept_shrinkage: bool = False) -> ScheduledRun:
    """Run the schedule `name` now. With `accept_shrinkage`, train although the data has shrunk."""
    return run_in_child_process(
        partial(management.run_schedule, name, accept_shrinkage, client.stack, client.workspace)
    )
