"""Running and timing the `inkproof` command."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("inkproof"))
BAD_INPUT_EXIT_CODE = 2


def run_command(*arguments: object) -> None:
    """Run `inkproof`, and exit if it fails. The exit code of a verdict is no failure."""
    result = subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode == BAD_INPUT_EXIT_CODE or "Traceback" in result.stderr:
        raise SystemExit(result.stderr)


@contextmanager
def start_server(*arguments: object) -> Iterator[tuple[str, int]]:
    """Start `serve` or `app`, and yield its URL and process id."""
    command = [PROGRAM, *map(str, arguments), "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield json.loads(next(process.stdout or iter(())))["url"], process.pid
        finally:
            process.kill()


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time
