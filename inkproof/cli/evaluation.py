"""`inkproof evaluate`, `calibrate` and `monitor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import inkproof
from inkproof.api.common import format_list
from inkproof.cli.formatting import build_table, describe_excluded_files, format_reference_count
from inkproof.cli.options import Data, Json, ModelName, StackName, WorkspaceDirectory
from inkproof.cli.output import ExitCode, Output, create_client, open_output, print_error

RATE_HEADINGS = "Forgeries accepted, %", "Genuine refused, %", "Genuine to review, %"


def _build_limit_option(description: str) -> Any:
    return typer.Option(min=0, max=100, metavar="PERCENT", help=description)


def evaluate_model(
    data: Data,
    references: Annotated[
        int, typer.Option(min=1, max=50, metavar="N", help="References in each trial.")
    ] = 5,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every trial's score as CSV.")
    ] = None,
    max_eer: Annotated[
        float | None, _build_limit_option("Exit with 1 if the EER is higher.")
    ] = None,
    max_false_accept: Annotated[
        float | None, _build_limit_option("Exit with 1 if more of the forgeries are accepted.")
    ] = None,
    max_review: Annotated[
        float | None, _build_limit_option("Exit with 1 if more genuine signatures go to review.")
    ] = None,
    no_regression: Annotated[
        bool, typer.Option("--no-regression", help="Exit with 1 if it is worse than the champion.")
    ] = False,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the checks as JUnit XML.")
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a summary in Markdown.")
    ] = None,
    track: Annotated[
        bool, typer.Option("--track", help="Run it as a pipeline, and log it to MLflow.")
    ] = False,
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Measure a model's error rates on labelled signatures of writers that it has not seen."""
    client = create_client(workspace, stack)
    with open_output(as_json, client.workspace) as output:
        result = client.evaluate(
            data,
            references=references,
            max_eer=max_eer,
            max_false_accept=max_false_accept,
            max_review=max_review,
            no_regression=no_regression,
            scores=scores,
            junit=junit,
            summary=summary,
            track=track,
            model=model,
        )
        _print_evaluation(result, output)
    for check in result.checks:
        print_error(check.finding, None if check.passed else "red")
    if not result.passed:
        raise typer.Exit(ExitCode.FAILED_CHECK)


def _print_evaluation(result: "inkproof.EvaluationResult", output: Output) -> None:
    from inkproof.api.display import RATE_TITLES

    details = result.details
    rates_by_kind = details.performance.rates
    rows = [
        (title, *(f"{getattr(rates, name)}" for rates in rates_by_kind.values()))
        for name, title in RATE_TITLES.items()
    ]
    rows.append(("Cllr", *(f"{rates.cllr:.2f}" for rates in rates_by_kind.values())))
    headings = ["With 95% intervals", *(f"{kind.capitalize()} forgeries" for kind in rates_by_kind)]
    excluded_writers = {
        "that the model was trained or tuned on": details.seen_writers,
        f"with fewer than {result.references + 1} genuine signatures": details.short_writers,
    }
    output.print_message(
        *describe_excluded_files(details.findings),
        "",
        f"Model: {result.model}. Writers: {result.writers:,}. References: {result.references}.",
        *(
            f"Left out {count:,} writers {text}."
            for text, count in excluded_writers.items()
            if count
        ),
        build_table(headings, rows),
    )
    if details.unlisted_writers:
        output.print_message(
            f"The model also learnt from {details.unlisted_writers:,} writers at other sites, whom "
            "it cannot recognise. On a site's own data, evaluate that site's copy of it."
        )
    output.print_json(result.model_dump())


def calibrate_model(
    data: Data,
    false_accept: Annotated[
        float, typer.Option(metavar="PERCENT", help="The limit on accepted skilled forgeries.")
    ] = 2,
    false_reject: Annotated[
        float, typer.Option(metavar="PERCENT", help="The limit on rejected genuine signatures.")
    ] = 2,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a bundle here, and register nothing.")
    ] = None,
    model: ModelName = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Fit a model's thresholds to your own labelled writers, with no training."""
    client = create_client(workspace, stack)
    with open_output(as_json, client.workspace) as output:
        result = client.calibrate(
            data, false_accept=false_accept, false_reject=false_reject, out=out, model=model
        )
        _print_calibration(result, false_accept, output)


def _print_calibration(result: "inkproof.CalibrationResult", limit: float, output: Output) -> None:
    rows_by_limit = [
        (
            f"{point.limit_percent:g}" + (" *" if point.limit_percent == limit else ""),
            *(f"{rate}" for rate in (point.false_accept, point.false_reject, point.review)),
        )
        for point in result.trade_off
    ]
    rows_by_references = [
        (
            str(rates.references),
            f"{rates.skilled.false_accept_percent:.1f}",
            f"{rates.skilled.false_reject_percent:.1f}",
            f"{rates.skilled.review_percent:.1f}",
        )
        for rates in result.rates
        if rates.skilled
    ]
    if unusable := [f"{file.path} {file.cause}." for file in result.set_aside]:
        output.print_message(f"Unusable files set aside: {len(unusable):,}{format_list(unusable)}")
    if result.writers_left_out:
        output.print_message(
            f"Left out {result.writers_left_out:,} writers that a model was trained on."
        )
    point = result.trade_off[0]
    output.print_message(
        f"Model: {result.model}. These rates are cross-validated over {point.writers:,} writers, "
        f"with {format_reference_count(point.references)} and 95% intervals.",
        build_table(["Limit, %", *RATE_HEADINGS], rows_by_limit),
        "* The requested limit. With other numbers of references it gives:",
        build_table(["References", *RATE_HEADINGS], rows_by_references),
        *filter(None, [result.advice]),
        f"Plot: {result.picture}",
        f"Registered as version {result.version}. {result.promotion.reason}"
        if result.promotion
        else f"Bundle: {result.bundle}",
    )
    output.print_json(result.model_dump(mode="json"))


def monitor_decisions(
    recent: Annotated[
        str,
        typer.Option(metavar="PERIOD", help="Days as 7d, hours as 12h, or a number of decisions."),
    ] = "7d",
    earlier: Annotated[
        str, typer.Option(metavar="PERIOD", help="The period before it, to compare with.")
    ] = "28d",
    challenger: Annotated[
        bool,
        typer.Option("--challenger", help="Also show what promoting the challenger would change."),
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The same for another model.")
    ] = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Compare recent decisions with earlier ones. The exit status is 1 if a metric has shifted."""
    with open_output(as_json) as output:
        model = model or ("challenger" if challenger else None)
        client = create_client(workspace, stack)
        result = client.monitor(recent=recent, earlier=earlier, challenger=model)
        rows = [("Decisions", f"{result.earlier_decisions:,}", f"{result.recent_decisions:,}")]
        rows += [measure.format_cells() for measure in result.measures]
        output.print_message(build_table(["", "Earlier", "Recent"], rows), "", *result.findings)
        if result.challenger is not None:
            changes = [[f"{value}" for _, value in change] for change in result.challenger]
            headings = ["Now", f"With {model}", "Signatures", "Found genuine", "Found forged"]
            output.print_message("", build_table(headings, changes))
        output.print_json(result.model_dump())
    raise typer.Exit(ExitCode.FAILED_CHECK if result.moved else ExitCode.SUCCESS)
