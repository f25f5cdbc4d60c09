"""`inkproof decisions`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import inkproof
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table, format_box
from inkproof.cli.options import DecisionId, Json, Limit, SignerFilter, WorkspaceDirectory
from inkproof.cli.output import create_client, open_output

app = CommandGroup("Read the record of decisions on enrolled signers.")


class Verdict(StrEnum):
    GENUINE = "genuine"
    REVIEW = "review"
    FORGED = "forged"


@app.command("list")
def list_decisions(
    signer: SignerFilter = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this day, in UTC.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to this day's end.")] = None,
    verdict: Annotated[Verdict | None, typer.Option(help="Only those with this verdict.")] = None,
    item: Annotated[str | None, typer.Option(metavar="NUMBER", help="Only this item's.")] = None,
    limit: Limit = None,
    csv: Annotated[
        Path | None, typer.Option("--csv", "--out", metavar="FILE", help="Write them as CSV.")
    ] = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List the decisions that match, the newest first."""
    filters: dict[str, Any] = {"signer": signer, "since": since, "until": until, "item": item}
    filters |= {"verdict": verdict and verdict.value, "limit": limit}
    with open_output(as_json) as output:
        client = create_client(workspace)
        if csv:
            row_count = client.export_decisions(csv, **filters)
            output.print_message(f"Wrote {row_count:,} decisions to {csv}.")
        if as_json:
            records = client.list_decisions(**filters)
            output.print_json({"decisions": [record.model_dump() for record in records]})
        elif not csv:
            rows = [
                (
                    record.decision,
                    record.time[:16],
                    record.signer or "(erased)",
                    record.verdict,
                    record.outcome or "",
                )
                for record in client.list_decisions(**filters)
            ]
            headings = "Decision", "Time, UTC", "Signer", "Verdict", "Outcome"
            table = build_table(headings, rows, align_left=True, unwrapped_columns=1)
            output.print_message(table if rows else "No decision matches.")


@app.command("show")
def show_decision(
    decision: DecisionId,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it, with its images, as a page.")
    ] = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Show the whole record of one decision."""
    with open_output(as_json) as output:
        details = create_client(workspace).show_decision(decision, html=html)
        output.print_message(*_describe_decision(details))
        if html:
            output.print_message(f"Wrote {html}.")
        output.print_json(details.model_dump(mode="json"))


def _describe_decision(details: "inkproof.DecisionDetails") -> Iterator[str]:
    ratio, accept, reject = (
        "none" if value is None else f"{value:+.2f}"
        for value in (details.log10_likelihood_ratio, details.accept_above, details.reject_below)
    )
    yield f"Verdict: {details.verdict}. Outcome: {details.outcome or 'none yet'}."
    yield from details.reasons
    yield f"Signer: {details.signer or '(erased)'}. Item: {details.item or 'none'}."
    yield f"Requested at {details.time[:19]} UTC by {details.caller}."
    if details.box:
        crop = "kept, and --html shows it" if details.signature else "not kept"
        box = format_box(details.box)
        yield f"It is on page {details.page}, in the box {box}. Its crop is {crop}."
    if len(details.signatures) > 1:
        for signature in details.signatures:
            yield (
                f"Signature {signature.number}: page {signature.page}, box "
                f"{format_box(signature.box)}. Verdict: {signature.verdict or 'none'}. "
                f"Outcome: {signature.outcome or 'none yet'}."
            )
    references = [f"{reference.number} ({reference.name})" for reference in details.references]
    yield f"References: {', '.join(references) or 'erased'}. Model: {details.model}."
    yield f"Log10 likelihood ratio: {ratio}. Genuine above {accept}, and forged below {reject}."
    for finding in details.findings:
        is_ambiguous = len(details.signatures) > 1 and finding.signature is not None
        subject = f"signature {finding.signature}" if is_ambiguous else "it"
        yield (
            f"At {finding.time[:19]} UTC, {finding.reviewer} found {subject} {finding.outcome}. "
            f"{finding.note}"
        )
