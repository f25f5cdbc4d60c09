"""The tutorial's commands, run verbatim."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import requests

from tests.support.docs import read_code_blocks
from tests.support.serving import find_free_port
from tests.support.waiting import wait_until


def test_the_tutorial_ends_with_a_served_verdict(tmp_path):
    port = find_free_port()
    bin_directory = Path(sys.executable).parent
    text = "".join(read_code_blocks("docs/tutorial.md", "sh")).replace("8000", str(port))
    export, *commands, serve_command, request_command = text.splitlines()
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": f"{bin_directory}:{os.environ['PATH']}"},
    }

    def run_shell(command):
        process = subprocess.run(
            ["bash", "-c", f"{export}; {command}"], capture_output=True, text=True, **options
        )
        expected = re.search(r"# status (\d)", command)
        assert process.returncode == (int(expected[1]) if expected else 0), (
            process.stdout + process.stderr
        )
        return process.stdout

    for command in commands:
        run_shell(command)
    server = subprocess.Popen(
        ["bash", "-c", f"{export}; {serve_command}"], process_group=0, **options
    )
    try:
        wait_until(lambda: requests.get(f"http://127.0.0.1:{port}/readyz").ok, "the service")
        assert json.loads(run_shell(request_command))["verdict"] == "genuine"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
    (tmp_path / "with_mlflow.py").write_text(read_code_blocks("docs/python.md", "python")[-1])
    assert run_shell("python with_mlflow.py").split() == ["genuine"]
