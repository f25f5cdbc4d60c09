"""`inkproof find` and `verify`."""

from pathlib import Path
from typing import Annotated

import typer

import inkproof
from inkproof.api.common import get_current_user
from inkproof.api.output_files import check_writable, write_output_file
from inkproof.cli.formatting import build_table, format_box
from inkproof.cli.options import BoxText, Json, ModelName, Page, StackName, WorkspaceDirectory
from inkproof.cli.output import ExitCode, Output, create_client, open_output, print_error

EXIT_CODES_AND_STYLES = {
    "genuine": (ExitCode.SUCCESS, "bold green"),
    "review": (ExitCode.REVIEW, "bold yellow"),
    "forged": (ExitCode.FAILED_CHECK, "bold red"),
}


def find_signatures(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A scan, a photograph or a PDF.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each signature here.")
    ] = None,
    page: Page = None,
    box: BoxText = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """List the signatures on every page of a document, in descending order of confidence."""
    with open_output(as_json) as output:
        result = create_client(workspace).find(file, page=page, box=box, out=out)
        rows = [
            (str(signature.page), format_box(signature.box), f"{signature.confidence:.2f}")
            for signature in result.signatures
        ]
        table = build_table(["Page", "Box", "Confidence"], rows, align_left=True)
        output.print_message(table if rows else "No signature found.")
        if out:
            output.print_message(*(f"Wrote {signature.file}." for signature in result.signatures))
        output.print_json(result.model_dump(mode="json"))


def verify_document(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="The questioned signature, or a whole document."),
    ] = None,
    references: Annotated[
        list[Path] | None,
        typer.Option(
            "--reference", metavar="FILE", help="A genuine signature. Repeat it for more."
        ),
    ] = None,
    signer: Annotated[
        str | None, typer.Option(metavar="ID", help="Use this enrolled signer's references.")
    ] = None,
    item: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Your own number for the document.")
    ] = None,
    page: Page = None,
    box: BoxText = None,
    explain: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Render its position and the strokes that disagree."),
    ] = None,
    batch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Verify every row of this CSV or .xlsx file."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The file for a batch's verdicts.")
    ] = None,
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Verify a signature. The exit status is 0 for genuine, 1 for forged and 3 for review."""
    with open_output(as_json) as output:
        client = create_client(workspace, stack)
        if batch or out:
            if not (batch and out) or any([file, references, signer, item, page, box, explain]):
                raise inkproof.BadInputError(
                    "A batch takes --batch CSV and --out CSV. Its rows give the other arguments."
                )
            counts = client.verify_batch(batch, out, model=model)
            raise typer.Exit(_print_batch_result(counts, out, output))
        if file is None or (signer is None) == (not references):
            raise inkproof.BadInputError(
                "Give a FILE, and either --reference FILE, once for each reference, or --signer ID."
            )
        if explain:
            check_writable(explain, [file, *(references or ())])
        result = client.verify(
            file,
            references or None,
            signer=signer,
            item=item,
            page=page,
            box=box,
            explain=bool(explain),
            caller=None if signer is None else f"command: {get_current_user()}",
            model=model,
        )
        if explain and (image := result.explanation):
            write_output_file(explain, image, inputs=())
        raise typer.Exit(_print_verification(result, output))


def _print_verification(result: "inkproof.Verification", output: Output) -> ExitCode:
    exit_code, style = EXIT_CODES_AND_STYLES[result.verdict]
    output.print_message(result.verdict.capitalize(), style=style)
    output.print_message(*result.reasons)
    rows = [
        (str(signature.page), format_box(signature.box), signature.verdict or "not this signer's")
        for signature in result.signatures
    ]
    if len(rows) > 1:
        output.print_message(build_table(["Page", "Box", "Verdict"], rows, align_left=True))
    output.print_message(
        f"Page {result.page}, box {format_box(result.box)}. References: {result.references}. "
        f"Model: {result.model}."
    )
    if result.retry_of:
        output.print_message(f"This is a retry of decision {result.retry_of}.")
    if result.decision:
        output.print_message(f"Recorded as {result.decision}.")
    output.print_json(result.model_dump())
    return exit_code


def _print_batch_result(counts: "inkproof.BatchResult", path: Path, output: Output) -> ExitCode:
    output.print_message(
        f"{counts.genuine:,} genuine, {counts.review:,} review, {counts.forged:,} forged, "
        f"{counts.errors:,} errors. Wrote {path}."
    )
    if not counts.errors:
        output.print_json(counts.model_dump())
        return ExitCode.SUCCESS
    error = f"{counts.errors:,} rows have no verdict. {path} gives each cause."
    print_error(error, "red")
    output.print_json(counts.model_dump() | {"error": error})
    return ExitCode.BAD_INPUT
