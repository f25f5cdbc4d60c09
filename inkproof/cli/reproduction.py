"""`inkproof reproduce`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from inkproof.cli.command_group import CommandGroup
from inkproof.cli.formatting import build_table
from inkproof.cli.options import Assignments, ConfigFile, Data, Json, WorkspaceDirectory
from inkproof.cli.output import Output, create_client
from inkproof.cli.training import open_pipeline_output

if TYPE_CHECKING:
    from inkproof.api.reproduction import ReproductionResult

app = CommandGroup("Reproduce a paper's results, as published and with its weakness removed.")


class GeneratorPreset(StrEnum):
    CPU = "cpu"
    PAPER = "paper"


@app.command("diffusion")
def reproduce_diffusion(
    data: Data,
    preset: Annotated[
        GeneratorPreset | None,
        typer.Option(help="The generator. Default: paper on a CUDA device, else cpu."),
    ] = None,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Hong, Chang and Cha: a DDPM's samples as training data. Give it CEDAR."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.reproduce_diffusion(
            data, preset=preset.value if preset else None, config=config, settings=settings or ()
        )
        _print_result(result, output)


@app.command("siamese")
def reproduce_siamese(
    data: Data,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Kulkarni and Wagh: a Siamese MobileNetV2, an SVM and a forest. Give it Kaggle's Dutch set."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        _print_result(
            client.reproduce_siamese(data, config=config, settings=settings or ()), output
        )


@app.command("federated")
def reproduce_federated(
    data: Data,
    pretrain_on: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="More training writers for our matcher."),
    ] = None,
    config: ConfigFile = None,
    settings: Assignments = None,
    workspace: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """DenseNet-121 under FedAvg, with each of 30 writers as a client. Give it CEDAR."""
    client = create_client(workspace)
    with open_pipeline_output(as_json, client.workspace) as output:
        result = client.reproduce_federated(
            data, pretrain_on=pretrain_on or (), config=config, settings=settings or ()
        )
        _print_result(result, output)


def _print_result(result: "ReproductionResult", output: Output) -> None:
    output.print_message("", result.note)
    for title, headings, rows in result.to_tables("\n{}–{}"):
        output.print_message("", title, build_table(headings, rows))
    output.print_message("", f"MLflow has these as tables.md, in the run {result.run}.")
    output.print_json(result.model_dump(mode="json"))
