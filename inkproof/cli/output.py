"""A command's output: its messages, its JSON result or error, and its exit code."""

import json
import logging
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import click
import typer
from rich.console import Console

import inkproof
from inkproof import BadInputError, CheckFailedError, InkproofError
from inkproof.api.common import Workspace
from inkproof.cli.progress import ProgressDisplay


class ExitCode(IntEnum):
    SUCCESS = 0
    FAILED_CHECK = 1
    BAD_INPUT = 2
    REVIEW = 3
    FAILURE = 4
    INTERRUPTED = 130


class Output:
    """A command's two channels. With `--json`, standard output carries only the JSON object."""

    def __init__(self, as_json: bool) -> None:
        self._stdout = sys.stdout
        self._as_json = as_json
        self.console = _create_console(sys.stderr if as_json else sys.stdout)

    def print_json(self, fields: Mapping[str, Any]) -> None:
        """Print the command's result, if `--json` was given."""
        if self._as_json:
            print(json.dumps(fields, allow_nan=False), file=self._stdout, flush=True)

    def print_message(self, *parts: Any, style: str | None = None) -> None:
        """Print lines and tables. The terminal wraps the lines, so a path is never broken."""
        for part in parts:
            is_text = isinstance(part, str)
            self.console.print(
                escape_controls(part) if is_text else part, style=style, soft_wrap=is_text
            )


class StderrHandler(logging.Handler):
    """Prints the log on standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print_error(record.getMessage())


def create_client(workspace: Path | None, stack: str | None = None) -> "inkproof.Client":
    """Create a client that shows its progress on standard error."""
    return inkproof.Client(workspace, stack, progress=ProgressDisplay())


@contextmanager
def open_output(as_json: bool, workspace: Workspace | None = None) -> Iterator[Output]:
    """Open a command's output. An unexpected error's traceback is saved in `workspace`."""
    output = Output(as_json)
    try:
        with redirect_stdout(sys.stderr):  # For whatever a library prints.
            yield output
    except (InkproofError, typer.Exit):
        raise
    except Exception as error:
        if workspace:
            log_path = workspace.logs / "failure.log"
            with suppress(OSError):
                log_path.write_text(traceback.format_exc(), "utf-8")
                error.add_note(f"The traceback is in {log_path}")
        raise


def escape_controls(text: str) -> str:
    """Escape control characters, so that a file's or signer's name cannot control the terminal."""
    pattern = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(pattern, lambda match: repr(match[0])[1:-1], text)


def print_error(text: str, style: str | None = None) -> None:
    """Print `text` on standard error."""
    _create_console(sys.stderr).print(escape_controls(text), style=style, soft_wrap=True)


def ask_confirmation(warning: str) -> bool:
    """Show `warning` and ask whether to continue. Without a terminal, the answer is no."""
    is_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    return is_terminal and typer.confirm(f"{escape_controls(warning)}\nContinue?", err=True)


def _create_console(stream: Any) -> Console:
    return Console(file=stream, markup=False, highlight=False, emoji=False)


def run_command(command: Callable[[], int | None], as_json: bool) -> int:
    """Run `command` and return its exit code. No failure gets the code of a verdict."""
    try:
        exit_code = command() or ExitCode.SUCCESS
        if exit_code != ExitCode.INTERRUPTED:
            return exit_code
        message = "Interrupted. The same command resumes where this one stopped."
    except click.ClickException as error:
        exit_code, message = ExitCode.BAD_INPUT, error.format_message()
    except CheckFailedError as error:
        exit_code, message = ExitCode.FAILED_CHECK, str(error)
    except BadInputError as error:
        exit_code, message = ExitCode.BAD_INPUT, str(error)
    except Exception as error:
        exit_code, message = ExitCode.FAILURE, _describe_error(error)
    with suppress(OSError):
        print_error(message, "red")
        Output(as_json).print_json({"error": message})
    return exit_code


def _describe_error(error: Exception) -> str:
    if isinstance(error, InkproofError):
        return str(error)
    if isinstance(error, ImportError) and re.search("s3fs|kubernetes|kfp|psycopg", str(error)):
        return f"{error}. Clusters and S3 need the extra: pip install '.[cluster]'"
    return "".join(traceback.format_exception_only(error)).strip()
