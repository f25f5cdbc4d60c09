"""`inkproof stack`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof import BadInputError
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import Assignments, Json, WorkspaceDirectory
from inkproof.cli.output import ExitCode, Output, create_client, open_output

if TYPE_CHECKING:
    from inkproof.api.stacks import StackCheck

app = CommandGroup("Set up the clusters that pipelines can run on.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="A definition, as in infra/stacks.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A registered stack.")]
Backup = Annotated[Path, typer.Argument(metavar="DIR", help="The backup's directory.")]


@app.command("secrets")
def create_secrets(
    file: File,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Create random passwords for a new cluster. Existing ones are retained."""
    with open_output(as_json) as output:
        names = create_client(workspace).create_stack_secrets(file, settings=settings or ())
        lines = [f"Created the Secret {name}." for name in names]
        output.print_message(*lines or ["The Secrets exist already."])
        output.print_json({"made": names})


@app.command("register")
def register_stack(
    file: File,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Register a stack with its ZenML server and with this workspace, and check it."""
    with open_output(as_json) as output:
        _print_check(create_client(workspace).register_stack(file, settings=settings or ()), output)


@app.command("check")
def check_stack(name: Name, workspace: WorkspaceDirectory = None, as_json: Json = False) -> None:
    """Report what is unreachable or missing. The exit status is 1 if anything is."""
    with open_output(as_json) as output:
        _print_check(create_client(workspace).check_stack(name), output)


@app.command("backup")
def back_up_stack(
    name: Name, directory: Backup, workspace: WorkspaceDirectory = None, as_json: Json = False
) -> None:
    """Copy a cluster's databases, buckets and passwords into an empty directory."""
    with open_output(as_json) as output:
        create_client(workspace).back_up_stack(name, directory)
        output.print_message(
            f"Wrote {directory}. It holds signatures and passwords, so encrypt it."
        )
        output.print_json({"folder": str(directory)})


@app.command("restore")
def restore_stack(
    name: Name,
    directory: Backup,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Replace all that the cluster holds now.")
    ] = False,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Restore a cluster from a backup, and restart its servers."""
    if not confirm:
        raise BadInputError(f"This replaces all that {name} holds. Give --confirm to go on.")
    with open_output(as_json) as output:
        create_client(workspace).restore_stack(name, directory)
        output.print_message(f"Restored {name} from {directory}.")
        output.print_json({"restored": str(directory)})


@app.command("list")
def list_stacks(workspace: WorkspaceDirectory = None, as_json: Json = False) -> None:
    """List the stacks that are registered in this workspace."""
    with open_output(as_json) as output:
        stacks = create_client(workspace).list_stacks()
        rows = [
            (stack.name, stack.orchestrator, stack.image, str(stack.training.gpus))
            for stack in stacks
        ]
        headings = "Stack", "Runs on", "Image", "GPUs"
        table = build_table(headings, [("local", "this machine"), *rows], align_left=True)
        output.print_message(table)
        records = [stack.model_dump(mode="json") for stack in stacks]
        output.print_json({"stacks": [{"name": "local"}, *records]})


def _print_check(result: "StackCheck", output: Output) -> None:
    for check in result.checks:
        output.print_message(
            f"✗ {check.part}: {check.problem}" if check.problem else f"✓ {check.part}"
        )
    output.print_json(result.model_dump())
    raise typer.Exit(ExitCode.SUCCESS if result.ready else ExitCode.FAILED_CHECK)
