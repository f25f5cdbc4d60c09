"""`inkproof signers`."""

from pathlib import Path
from typing import Annotated

import typer

import inkproof
from inkproof.api.common import format_list
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table, format_reference_count
from inkproof.cli.options import (
    BoxText,
    Confirm,
    Json,
    Limit,
    ModelName,
    Page,
    StackName,
    WorkspaceDirectory,
)
from inkproof.cli.output import (
    ExitCode,
    Output,
    ask_confirmation,
    create_client,
    open_output,
    print_error,
)

app = CommandGroup("Manage signers and their reference signatures.")

_ID = typer.Argument(metavar="ID", help="Your own id for the person.")
_FILES = typer.Argument(metavar="FILE...", help="Genuine signatures.")


@app.command("enrol")
def enrol_signer(
    signer: Annotated[str | None, _ID] = None,
    files: Annotated[list[Path] | None, _FILES] = None,
    roster: Annotated[
        Path | None,
        typer.Option("--csv", metavar="FILE", help="Enrol many, from columns signer and path."),
    ] = None,
    page: Page = None,
    box: BoxText = None,
    confirm: Confirm = False,
    model: ModelName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Enrol a new signer from their genuine signatures."""
    with open_output(as_json) as output:
        client = create_client(workspace)
        if roster and signer is None and not (page or box):
            _print_roster(client.enrol_roster(roster, confirm=confirm, model=model), output)
        elif signer is not None and files and not roster:
            enrolment = client.enrol(
                signer, files, page=page, box=box, confirm=confirm or ask_confirmation, model=model
            )
            _print_enrolment(enrolment, output)
        else:
            raise inkproof.BadInputError("Give an ID and its files, or else --csv FILE alone.")


@app.command("add")
def add_references(
    signer: Annotated[str, _ID],
    files: Annotated[list[Path], _FILES],
    page: Page = None,
    box: BoxText = None,
    confirm: Confirm = False,
    model: ModelName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Add references to an enrolled signer."""
    with open_output(as_json) as output:
        enrolment = create_client(workspace).add_references(
            signer, files, page=page, box=box, confirm=confirm or ask_confirmation, model=model
        )
        _print_enrolment(enrolment, output)


@app.command("retire")
def retire_reference(
    signer: Annotated[str, _ID],
    reference: Annotated[
        str, typer.Argument(metavar="REFERENCE", help="Its number in `list ID`, or its file name.")
    ],
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Stop using one reference. It is retained, so that a pasted copy is still detected."""
    with open_output(as_json) as output:
        _print_enrolment(create_client(workspace).retire_reference(signer, reference), output)


@app.command("list")
def list_signers(
    signer: Annotated[str | None, _ID] = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List the signers, or one signer's references."""
    with open_output(as_json) as output:
        client = create_client(workspace)
        if signer is None:
            counts = client.list_signers().items()
            rows = [
                [name if name == name.strip() else repr(name), str(count)] for name, count in counts
            ]
            table = build_table(["Signer", "References"], rows)
            output.print_message(table if rows else "Nobody is enrolled.")
            signers = [{"id": name, "references": count} for name, count in counts]
            output.print_json({"signers": signers})
            return
        references = client.list_references(signer)
        rows = [
            [
                f"{reference.number} (disputed)" if reference.disputed else str(reference.number),
                reference.name,
                str(reference.added.date()),
                str(reference.retired.date()) if reference.retired else "",
            ]
            for reference in references
        ]
        output.print_message(build_table(["Number", "File", "Added", "Retired"], rows))
        records = [reference.model_dump(mode="json") for reference in references]
        output.print_json({"id": signer, "references": records})


@app.command("history")
def list_changes(
    signer: Annotated[str | None, _ID] = None,
    limit: Limit = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List who added, retired, restored or erased references, the newest change first."""
    with open_output(as_json) as output:
        changes = create_client(workspace).list_signer_changes(signer, limit=limit)
        rows = [
            (
                str(change.time)[:16],
                change.actor,
                change.action,
                change.signer or "(erased)",
                str(change.reference or ""),
            )
            for change in changes
        ]
        headings = "Time, UTC", "By", "Action", "Signer", "Reference"
        table = build_table(headings, rows, align_left=True)
        output.print_message(table if rows else "No change is recorded.")
        output.print_json({"changes": [change.model_dump(mode="json") for change in changes]})


@app.command("remove")
def remove_signer(
    signer: Annotated[str, _ID],
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Erase a person from signers, decisions and training data. It takes the exact id."""
    with open_output(as_json) as output:
        erasure = create_client(workspace, stack).remove_signer(signer)
        output.print_message(
            f"Erased {signer!r}:{format_list(erasure.erased, 50)}",
            f"Kept:{format_list(erasure.kept, 50)}",
        )
        output.print_json(erasure.model_dump())


def _print_enrolment(enrolment: "inkproof.Enrolment", output: Output) -> None:
    summary = f"{enrolment.id!r} has {format_reference_count(enrolment.references)}."
    output.print_message(*enrolment.notes, summary)
    output.print_json(enrolment.model_dump())


def _print_roster(result: "inkproof.RosterResult", output: Output) -> None:
    total = len(result.enrolled) + len(result.unchanged) + len(result.refused)
    summary = f"Enrolled {len(result.enrolled):,} of {total:,} signers."
    if result.unchanged:
        summary += f" Enrolled before, and unchanged: {len(result.unchanged):,}."
    for signer, message in result.refused.items():
        print_error(f"{signer!r}: {message}", "red")
    output.print_message(*result.notes, summary)
    output.print_json(result.model_dump() | ({"error": summary} if result.refused else {}))
    raise typer.Exit(ExitCode.BAD_INPUT if result.refused else ExitCode.SUCCESS)
