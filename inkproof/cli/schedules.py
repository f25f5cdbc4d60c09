"""`inkproof schedule`."""

from typing import Annotated

import typer

from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import (
    Assignments,
    ConfigFile,
    Json,
    JudgeOn,
    Preset,
    StackName,
    WorkspaceDirectory,
)
from inkproof.cli.output import create_client, open_output

app = CommandGroup("Retrain or monitor on a schedule.")

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="Lower-case letters, digits and hyphens.")
]


@app.command("create")
def create_schedule(
    name: Name,
    cron: Annotated[
        str, typer.Option(metavar="EXPRESSION", help="When to run, such as '0 3 * * 1'.")
    ],
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="What to train on, as for train."),
    ] = None,
    monitor: Annotated[
        bool,
        typer.Option("--monitor", help="Run the monitor. One that trains on enrolled always does."),
    ] = False,
    preset: Preset = None,
    config: ConfigFile = None,
    settings: Assignments = None,
    judge_on: JudgeOn = None,
    max_shrink: Annotated[
        float,
        typer.Option(min=0, max=100, metavar="PERCENT", help="Stop if the data shrinks by more."),
    ] = 20,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Call this on a failure, a promotion or a change in traffic."
        ),
    ] = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Create a CronJob or a recurring run, or on this machine print the line for your crontab."""
    with open_output(as_json) as output:
        result = create_client(workspace, stack).create_schedule(
            name,
            cron,
            data or (),
            monitor=monitor,
            preset=preset,
            config=config,
            settings=settings or (),
            judge_on=judge_on or (),
            max_shrink=max_shrink,
            webhook=webhook,
        )
        if "cron_line" in result:
            output.print_message("Add this line with `crontab -e`:", result["cron_line"])
        else:
            output.print_message(f"Created the {result['made']}. Its times are in UTC.")
        output.print_json({"name": name, **result})


@app.command("list")
def list_schedules(
    stack: StackName = None, workspace: WorkspaceDirectory = None, as_json: Json = False
) -> None:
    """List the schedules, and the result of each one's last run."""
    with open_output(as_json) as output:
        schedules = create_client(workspace, stack).list_schedules()
        rows = [
            (
                schedule.name,
                schedule.cron,
                ", ".join(schedule.sources) or "(monitor)",
                schedule.memory.format_last_run(),
            )
            for schedule in schedules
        ]
        table = build_table(["Schedule", "Cron", "Data", "Last run, UTC"], rows, align_left=True)
        output.print_message(table if rows else "There are no schedules.")
        records = [schedule.model_dump(mode="json", exclude={"webhook"}) for schedule in schedules]
        output.print_json({"schedules": records})


@app.command("delete")
def delete_schedule(
    name: Name, stack: StackName = None, workspace: WorkspaceDirectory = None, as_json: Json = False
) -> None:
    """Delete a schedule."""
    with open_output(as_json) as output:
        create_client(workspace, stack).delete_schedule(name)
        hint = " Take its line out of your crontab." if stack in {None, "local"} else ""
        output.print_message(f"Deleted {name}.{hint}")
        output.print_json({"deleted": name})


@app.command("run")
def run_schedule(
    name: Name,
    accept_shrinkage: Annotated[
        bool, typer.Option("--accept-shrinkage", help="Train although the data has shrunk.")
    ] = False,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Run a schedule now. This is what the crontab line and the pods call."""
    client = create_client(workspace, stack)
    with open_output(as_json, client.workspace) as output:
        run = client.run_schedule(name, accept_shrinkage=accept_shrinkage)
        output.print_message(run.text)
        output.print_json(run.model_dump())
