"""The command's exit codes, progress lines and start-up imports."""

import errno
import json
import subprocess
import sys

import pytest

from inkproof.cli import progress
from inkproof.cli.output import run_command
from steps.progress import ProgressEvent


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ZeroDivisionError("division by zero"), "ZeroDivisionError: division by zero"),
        (
            OSError(errno.ENOSPC, "No space left on device", "out.csv"),
            "OSError: [Errno 28] No space left on device: 'out.csv'",
        ),
        (KeyError("No space left on device"), "KeyError: 'No space left on device'"),
    ],
)
def test_an_unexpected_error_exits_with_4_and_its_own_message(error, message, capsys):
    def raise_error():
        raise error

    assert run_command(raise_error, as_json=True) == 4
    assert json.loads(capsys.readouterr().out) == {"error": message}


def test_without_a_terminal_progress_is_logged_as_lines(monkeypatch, capsys):
    lines = []
    monkeypatch.setattr(progress, "log_info", lines.append)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", -1)
    display = progress.ProgressDisplay()
    display(ProgressEvent("Training"))
    display(ProgressEvent("Training", "running", 1000, 4000, remaining_seconds=180))
    display(ProgressEvent("Training", "finished"))
    assert lines == ["  Training: 1,000 of 4,000, 3 min left"]
    assert capsys.readouterr() == ("", "")


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys, inkproof.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "zenml", "mlflow", "pandas", "numpy"} & set(modules)
