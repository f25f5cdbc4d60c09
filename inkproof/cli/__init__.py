"""The `inkproof` command. The client imports a topic only when it is used, so `--help` is quick."""

import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from inkproof.api.common import configure_process, set_log_handler
from inkproof.cli import (
    decisions,
    evaluation,
    federation,
    mlflow_ui,
    models,
    pruning,
    reproduction,
    reviews,
    schedules,
    servers,
    signers,
    stacks,
    training,
    verification,
)
from inkproof.cli.command_group import CommandGroup
from inkproof.cli.output import StderrHandler, run_command

app = CommandGroup("Tell a genuine handwritten signature from a skilled forgery.")
app.command("demo")(training.run_demo)
app.command("check")(training.check_data)
app.command("train")(training.train_model)
app.command("generate")(training.generate_samples)
app.command("find")(verification.find_signatures)
app.command("verify")(verification.verify_document)
app.command("evaluate")(evaluation.evaluate_model)
app.command("calibrate")(evaluation.calibrate_model)
app.command("monitor")(evaluation.monitor_decisions)
app.command("serve")(servers.serve)
app.command("app")(servers.app)
app.command("ui")(mlflow_ui.serve_ui)
app.command("prune")(pruning.prune_runs)
app.command("segmenter")(training.train_segmenter)
app.add_typer(signers.app, name="signers")
app.add_typer(reviews.app, name="reviews")
app.add_typer(decisions.app, name="decisions")
app.add_typer(models.app, name="models")
app.add_typer(schedules.app, name="schedule")
app.add_typer(stacks.app, name="stack")
app.add_typer(federation.app, name="federate")
app.add_typer(reproduction.app, name="reproduce")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"inkproof {version('inkproof')}")
        raise typer.Exit


@app.callback()
def _declare_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    configure_process()
    set_log_handler(StderrHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names outside the encoding.
    exit_code = run_command(lambda: app(standalone_mode=False), "--json" in sys.argv)
    gc.freeze()
    sys.exit(exit_code)
