"""`inkproof models`."""

from pathlib import Path
from typing import Annotated

import typer

from inkproof import BadInputError
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import (
    Assignments,
    Json,
    JudgeOn,
    ModelName,
    StackName,
    WorkspaceDirectory,
)
from inkproof.cli.output import ExitCode, create_client, open_output

app = CommandGroup("List the registered verifiers, and choose the champion.")

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded with your name.")]


@app.command("list")
def list_models(
    version: Annotated[
        str | None, typer.Argument(metavar="VERSION", help="Show this one's model card.")
    ] = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List the versions, and the outcome of each one's promotion."""
    with open_output(as_json) as output:
        client = create_client(workspace, stack)
        if version is not None:
            number, card = client.get_model_card(version)
            output.print_message(card)
            output.print_json({"version": number, "card": card})
            return
        models = client.list_models()
        rows = [
            (
                str(model.version),
                ", ".join(model.aliases),
                model.created[:16].replace("T", " "),
                model.reason or "",
            )
            for model in models.versions
        ]
        headings = "Version", "Aliases", "Created, UTC", "Decision"
        table = build_table(headings, rows, align_left=True)
        output.print_message(
            table if rows else "No model has been trained, so the starter answers."
        )
        output.print_json(models.model_dump(mode="json"))


@app.command("promote")
def promote_version(
    version: Annotated[str, typer.Argument(metavar="VERSION", help="A number or an alias.")],
    judge_on: JudgeOn = None,
    settings: Assignments = None,
    force: Annotated[bool, typer.Option("--force", help="Skip the rule. Needs --reason.")] = False,
    reason: Reason = "",
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Compare a version with the model in service. The status is 1 if it is not promoted."""
    if force != bool(reason.strip()):
        raise BadInputError("--force and --reason TEXT go together: the reason is recorded.")
    with open_output(as_json) as output:
        promotion = create_client(workspace, stack).promote(
            version,
            judge_on=judge_on or (),
            settings=settings or (),
            force_because=reason if force else None,
        )
        output.print_message(
            *(f"{'✓' if check.passed else '✗'} {check.finding}" for check in promotion.checks),
            promotion.reason.partition(". ")[0] + "." if promotion.checks else promotion.reason,
        )
        output.print_json(promotion.model_dump())
    raise typer.Exit(ExitCode.SUCCESS if promotion.promoted else ExitCode.FAILED_CHECK)


@app.command("rollback")
def roll_back_champion(
    reason: Reason = "",
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Restore the previous champion or, after the first, the starter."""
    with open_output(as_json) as output:
        replaced, champion = create_client(workspace, stack).rollback(reason)
        restored = f"Version {champion} is the champion" if champion else "The starter answers"
        output.print_message(f"{restored} again, in place of version {replaced}.")
        output.print_json({"champion": champion, "deposed": replaced})


@app.command("export")
def export_model(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Write a model's bundle, which `--model DIR` opens with no registry and no torch."""
    with open_output(as_json) as output:
        name = create_client(workspace, stack).export_model(directory, model=model)
        output.print_message(f"Wrote {name} to {directory}.")
        output.print_json({"model": name, "folder": str(directory)})
