"""Creating, running and deleting schedules, on this machine or on a cluster."""

import shlex
import sys
from pathlib import Path

import requests

from pipelines.schedules.schedule import OVERLAPPING_RUN, Event, Schedule, ScheduledRun
from pipelines.settings import read_assignments
from pipelines.stacks.lookup import (
    BusyError,
    load_definition,
    open_cluster,
    open_model_store,
    open_stack,
)
from sigmodels.data.containers import S3_SCHEME
from sigmodels.data.sources import ENROLLED
from sigmodels.errors import BadInputError
from sigmodels.registry.model_store import ModelStore
from sigmodels.storage.workspace import Workspace
from steps.progress import log_info

WEBHOOK_TIMEOUT_SECONDS = 20


def create_schedule(
    schedule: Schedule, stack_name: str | None, workspace: Workspace
) -> dict[str, str]:
    """Store `schedule`, and return its local `cron_line` or the cluster object that was `made`."""
    from pipelines.config import load_config

    definition = load_definition(stack_name, workspace)
    blobs = open_model_store(stack_name, workspace).blobs
    load_config(schedule.preset or "cpu", schedule.config_file, schedule.assignments)
    if not (schedule.sources or schedule.monitor):
        raise BadInputError("Give the data to train on, or --monitor, or both.")
    if Schedule.get_blob(blobs, schedule.name).exists():
        raise BadInputError(f"There is a schedule {schedule.name!r} already. Delete it first.")
    if not definition:
        workspace.create()
        cron_line = _format_cron_line(schedule, workspace)
        schedule.save(blobs)
        return {"cron_line": cron_line}
    for uri in *schedule.sources, *schedule.judge_on:
        if not uri.startswith(S3_SCHEME) and uri != ENROLLED:
            raise BadInputError(f"A pod cannot reach {uri}. Give a prefix in s3://signatures.")
    if schedule.config_file:  # A pod cannot read local files, so the settings are copied.
        assignments = *read_assignments(schedule.config_file), *schedule.assignments
        schedule = schedule.model_copy(update={"config_file": None, "assignments": assignments})
    with_signers = schedule.runs_monitor or ENROLLED in schedule.judge_on
    with open_cluster(definition) as stack:
        command = "inkproof", "schedule", "run", schedule.name, "--stack", definition.name
        description = stack.create_schedule(schedule.name, schedule.cron, command, with_signers)
    schedule.save(blobs)
    return {"made": description}


def delete_schedule(name: str, stack_name: str | None, workspace: Workspace) -> None:
    """Delete the stored schedule, and its CronJob or recurring run."""
    blobs = open_model_store(stack_name, workspace).blobs
    Schedule.load(name, blobs)
    if definition := load_definition(stack_name, workspace):
        with open_cluster(definition) as stack:
            stack.delete_schedule(name)
    Schedule.get_blob(blobs, name).delete()


def run_schedule(
    name: str, accept_shrinkage: bool, stack_name: str | None, workspace: Workspace
) -> ScheduledRun:
    """Run a schedule now, notify its webhook, and store the outcome."""
    model_store = open_model_store(stack_name, workspace)
    schedule = Schedule.load(name, model_store.blobs)

    def record_outcome(event: Event, text: str) -> None:
        _call_webhook(schedule, event, text)
        schedule.update_state(model_store.blobs, event=event)

    try:
        if not schedule.sources:
            result = _run_monitor(workspace, model_store)
        else:
            if schedule.runs_monitor:
                monitor_run = _run_monitor(workspace, model_store)
                _call_webhook(schedule, monitor_run.event, monitor_run.text)
                log_info(monitor_run.text)
            with open_stack(stack_name, workspace, wait=False) as stack:
                from pipelines.schedules.scheduled_run import run_scheduled_training

                result = run_scheduled_training(schedule, stack, workspace, accept_shrinkage)
    except BusyError:
        result = OVERLAPPING_RUN
    except Exception as error:
        record_outcome("failed", str(error) or type(error).__name__)
        raise
    record_outcome(result.event, result.text)
    return result


def _run_monitor(workspace: Workspace, model_store: ModelStore) -> ScheduledRun:
    from pipelines.monitoring import run_monitor

    result = run_monitor(workspace, log_to=model_store)
    return ScheduledRun(event="moved" if result.moved else "steady", text=" ".join(result.findings))


def _call_webhook(schedule: Schedule, event: Event, text: str) -> None:
    """Post the first line of `text`. Later lines can list personal file names."""
    if not schedule.webhook or event not in {"failed", "promoted", "moved"}:
        return
    first_line = text.partition("\n")[0]
    message = f"Inkproof schedule {schedule.name}: {first_line}"
    body = {"event": event, "schedule": schedule.name, "text": message}
    try:
        response = requests.post(schedule.webhook, json=body, timeout=WEBHOOK_TIMEOUT_SECONDS)
        response.raise_for_status()
    except requests.RequestException as error:  # Its message contains the URL, which is secret.
        log_info(f"The webhook could not be called: {type(error).__name__}.")


def _format_cron_line(schedule: Schedule, workspace: Workspace) -> str:
    program = Path(sys.executable).with_name("inkproof")
    arguments = [program, "schedule", "run", schedule.name, "--workspace", workspace.root]
    command = (
        f"{shlex.join(map(str, arguments))} >> {shlex.quote(str(workspace.schedule_log))} 2>&1"
    )
    if "\n" in command or "%" in command:
        raise BadInputError(f"A crontab line cannot contain % or a line break: {command!r}.")
    return f"{schedule.cron} {command}"
