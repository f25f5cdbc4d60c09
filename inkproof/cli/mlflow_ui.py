"""`inkproof ui`."""

import os
import signal
import socket
import subprocess
import sys
import time
from typing import Annotated

import typer

from inkproof import BadInputError, InkproofError
from inkproof.api.common import LOOPBACK, Workspace
from inkproof.cli.options import Json, WorkspaceDirectory
from inkproof.cli.output import open_output


def serve_ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on this machine.")] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the pages in a browser.")] = True,
    directory: WorkspaceDirectory = None,
    as_json: Json = False,
) -> None:
    """Open MLflow's pages for the workspace, on this machine only."""
    workspace = Workspace.from_path(directory)
    if not workspace.has_runs():
        hint = f" The demo's are in {workspace.demo.root}." if workspace.demo.has_runs() else ""
        raise BadInputError(f"{workspace.root} has no runs yet.{hint}")
    workspace.check()
    if _is_listening(port):
        raise BadInputError(f"Port {port} is taken. Choose another with --port.")
    log_path = workspace.logs / "ui.log"
    url = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", LOOPBACK, "--port", str(port), "--no-serve-artifacts"]
    command += ["--backend-store-uri", workspace.tracking_uri]
    command += ["--default-artifact-root", (workspace.mlflow / "artifacts").as_uri()]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    with open_output(as_json) as output, log_path.open("wb") as log:
        server = subprocess.Popen(
            command, cwd=workspace.logs, env=environment, stdout=log, stderr=log, process_group=0
        )
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            if server.poll() is None:
                output.print_message(f"MLflow is at {url}. Ctrl-C stops it.")
                output.print_json({"url": url})
                if browser:
                    typer.launch(url)
            server.wait()
            raise InkproofError(f"MLflow's server stopped. Its log is {log_path}")
        except KeyboardInterrupt:
            os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
