"""`inkproof prune`."""

from typing import Annotated

import typer

import inkproof
from inkproof.cli.options import Json, StackName, WorkspaceDirectory
from inkproof.cli.output import create_client, open_output


def prune_runs(
    keep: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Retain each pipeline's N newest runs. Default: 2."),
    ] = None,
    writer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Erase this person, and prune nothing else.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and delete nothing.")] = False,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Delete old runs' files, except the champion and the rollback target. Or erase a writer."""
    client = create_client(workspace, stack)
    with open_output(as_json, client.workspace) as output:
        result = client.prune(keep=keep, writer=writer, dry_run=dry_run)
        if dry_run:
            output.print_message("A dry run: nothing is deleted.")
        if isinstance(result, inkproof.PruneResult):
            output.print_message(
                f"Freed {result.freed_bytes / 1e6:,.1f} MB. Old runs: {result.runs:,}.",
                f"Versions deleted: {_format_versions(result.versions)}.",
                f"Versions retained: {_format_versions(result.spared_versions)}.",
            )
        else:
            output.print_message(
                f"Erased {result.scans:,} scans of {writer}, and the images derived from them.",
                f"Generator versions deleted: {_format_versions(result.generators)}.",
            )
            for model in result.models:
                aliases = "".join(f" ({alias})" for alias in model.aliases)
                output.print_message(f"Version {model.version}{aliases} was {model.use} on them.")
            output.print_message("Your own files, backups and enrolled signers are not touched.")
        output.print_json(result.model_dump())


def _format_versions(versions: tuple[int, ...]) -> str:
    return ", ".join(map(str, versions)) or "none"
