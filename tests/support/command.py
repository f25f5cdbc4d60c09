"""Running the installed `inkproof` command as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

EXECUTABLE = Path(sys.executable).with_name("inkproof")
TINY_CONFIG = Path(__file__).with_name("tiny.yaml")
LENIENT_PROMOTION = (
    "promotion={min_writers: 2, min_forgeries: 1, cllr_margin: 100, swap_margin_percent: 100, "
    "review_margin_percent: 100}"
)
"""Tiny networks cannot match the starter, and the rule has its own tests."""
TIMEOUT_SECONDS = 900


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    def assert_status(self, status):
        assert status is None or self.status == status, self.stderr
        return self


def start_inkproof(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([EXECUTABLE, *map(str, arguments)], text=True, **(pipes | options))


def wait_for_exit(process):
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    return CommandResult(process.returncode, stdout, stderr)


def run_inkproof(*arguments, status=0, **options):
    return wait_for_exit(start_inkproof(*arguments, **options)).assert_status(status)
