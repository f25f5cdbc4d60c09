"""`inkproof check`, `train`, `demo`, `generate` and `segmenter`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from inkproof.api.common import Workspace
from inkproof.cli.formatting import summarize_data
from inkproof.cli.options import (
    Assignments,
    ConfigFile,
    Data,
    Json,
    JudgeOn,
    Preset,
    StackName,
    WorkspaceDirectory,
)
from inkproof.cli.output import ExitCode, Output, create_client, open_output, print_error


@contextmanager
def open_pipeline_output(as_json: bool, workspace: Workspace) -> Iterator[Output]:
    """Open a command's output, and print the counts of any data that fails validation."""
    from inkproof.api.display import DataValidationError
    from inkproof.api.results import DataCheck

    with open_output(as_json, workspace) as output:
        try:
            yield output
        except DataValidationError as error:
            output.print_message("", *summarize_data(error.result), "")
            print_error(str(error), "red")
            counts = DataCheck.from_validation(error.result).model_dump()
            output.print_json(counts | {"error": str(error)})
            raise typer.Exit(ExitCode.FAILED_CHECK) from None


def check_data(
    data: Data,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Ingest and validate signatures, and audit them for shortcuts."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.check(data, config=config, settings=settings or ())
        from inkproof.cli.formatting_training import summarize_audit

        output.print_message("", *summarize_data(result.validation))
        output.print_message("", *summarize_audit(result.audit))
        output.print_json(result.model_dump())


def train_model(
    data: Data,
    preset: Preset = None,
    config: ConfigFile = None,
    settings: Assignments = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate time, memory and disk, and stop.")
    ] = False,
    judge_on: JudgeOn = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Run the whole pipeline, register its verifier, and promote it if it is better."""
    client = create_client(workspace, stack)
    with open_pipeline_output(as_json, client.workspace) as output:
        from inkproof.cli.formatting_training import summarize_cost, summarize_training

        if dry_run:
            cost = client.estimate_training(
                data, preset=preset, config=config, settings=settings or ()
            )
            output.print_message(*summarize_cost(cost))
            output.print_json(cost.model_dump())
            return
        result = client.train(
            data, preset=preset, config=config, settings=settings or (), judge_on=judge_on or ()
        )
        output.print_message("", *summarize_training(result))
        output.print_json(result.model_dump(mode="json"))


def run_demo(
    settings: Assignments = None, workspace: WorkspaceDirectory = None, as_json: Json = False
) -> None:
    """Run the whole pipeline on synthetic writers, in a workspace of their own."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace.demo) as output:
        from inkproof.cli.formatting_training import summarize_training

        result, data_directory = client.run_demo(settings=settings or ())
        workspace_option = f"--workspace {shlex.quote(str(client.workspace.demo.root))}"
        writer = shlex.quote(str(data_directory / "writer-01"))
        output.print_message("", *summarize_training(result))
        output.print_json(result.model_dump(mode="json"))
        output.print_message(
            "",
            "Try next:",
            f"  inkproof ui {workspace_option}",
            f"  inkproof signers enrol first {writer}/genuine/0[1-5].png {workspace_option}",
            f"  inkproof verify {writer}/forged/01.png --signer first {workspace_option}",
            "  inkproof check DIRECTORY_OF_YOUR_SIGNATURES",
            "  inkproof train cedar",
        )


def generate_samples(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="1 to 12 signatures of one person.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the PNG files.")],
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="The number of samples, up to 5,000.")
    ] = 8,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other samples.")] = 0,
    generator: Annotated[
        int | None, typer.Option(metavar="VERSION", help="Default: the champion's, or the newest.")
    ] = None,
    stack: StackName = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Generate samples that resemble these references. Each file is marked as synthetic."""
    with open_output(as_json) as output:
        client = create_client(workspace, stack)
        result = client.generate(files, out, count=count, seed=seed, generator=generator)
        output.print_message(
            *result.notes,
            f"Wrote {count:,} samples to {out}, by generator version {result.generator}.",
        )
        output.print_json(result.model_dump(mode="json"))


def train_segmenter(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the ONNX files.")],
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Train the two networks that detect signatures, on synthetic pages alone."""
    client = create_client(workspace)
    with open_output(as_json, client.workspace) as output:
        run_name, rates = client.train_segmenter(out, config=config, settings=settings or ())
        output.print_message(
            rates.format_summary(), f"Wrote the networks to {out}. The run is {run_name}."
        )
        output.print_json({"run": run_name, "folder": str(out), **rates.model_dump()})
