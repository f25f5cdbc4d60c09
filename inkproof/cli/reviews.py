"""`inkproof reviews`."""

from enum import StrEnum
from typing import Annotated

import typer

from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import Confirm, DecisionId, Json, Limit, SignerFilter, WorkspaceDirectory
from inkproof.cli.output import ask_confirmation, create_client, open_output

app = CommandGroup("Work through the review queue.")


class Outcome(StrEnum):
    GENUINE = "genuine"
    FORGED = "forged"


@app.command("list")
def list_reviews(
    signer: SignerFilter = None,
    limit: Limit = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List the open reviews, the oldest first."""
    with open_output(as_json) as output:
        records = create_client(workspace).list_reviews(signer=signer, limit=limit)
        if as_json:
            output.print_json({"reviews": [record.model_dump() for record in records]})
            return
        rows = [
            (
                record.decision,
                record.time[:16],
                record.signer or "",
                "review" if record.verdict == "review" else "audit",
            )
            for record in records
        ]
        headings = "Decision", "Time, UTC", "Signer", "Kind"
        table = build_table(headings, rows, align_left=True, unwrapped_columns=1)
        output.print_message(table if rows else "Nothing is waiting.")


@app.command("resolve")
def resolve_review(
    decision: DecisionId,
    outcome: Annotated[
        Outcome,
        typer.Argument(
            metavar="OUTCOME", case_sensitive=False, help="What you found: genuine or forged."
        ),
    ],
    signature: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The signature that the finding is about, as `decisions show` numbers them. "
            "Default: the one that caused the verdict.",
        ),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why, in your own words.")] = "",
    as_reference: Annotated[
        bool, typer.Option("--as-reference", help="Add this genuine signature to the references.")
    ] = False,
    confirm: Confirm = False,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Record what you found. Any decision can be resolved, and a correction is a new entry."""
    with open_output(as_json) as output:
        result = create_client(workspace).resolve(
            decision,
            outcome.value,
            signature=signature,
            note=note,
            as_reference=as_reference,
            confirm=confirm or ask_confirmation,
        )
        output.print_message(f"Recorded as {outcome.value}.", *result.notes)
        images = {"signature": True, "signatures": {"__all__": {"png"}}}
        output.print_json(result.model_dump(mode="json", exclude=images))  # type: ignore[arg-type]


@app.command("settings")
def update_settings(
    keep_days: Annotated[
        int | None,
        typer.Option(metavar="N", help="Retain each verified crop for N days. Initially 400."),
    ] = None,
    audit_percent: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The automatic verdicts to audit. Initially 0."),
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Delete the crops that --keep-days expires.")
    ] = False,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Show or change the settings, which apply to every interface."""
    with open_output(as_json) as output:
        settings = create_client(workspace).review_settings(
            keep_days=keep_days, audit_percent=audit_percent, confirm=confirm or ask_confirmation
        )
        output.print_message(
            f"Crops are kept for {settings.keep_days:,} days.",
            f"{settings.audit_percent:g}% of automatic verdicts are queued for audit.",
        )
        output.print_json(settings.model_dump())
