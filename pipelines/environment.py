"""The environment of Inkproof's own processes: the command and its child processes.

ZenML, MLflow, Flower and Great Expectations are configured through environment variables. A
program that imports Inkproof keeps its own, so pipelines run in a child process.
"""

import gc
import os
import signal
import tempfile
from collections.abc import Mapping
from urllib.parse import quote

from sigmodels.host import disable_heap_trimming
from sigmodels.storage.workspace import Workspace
from sigmodels.telemetry import TELEMETRY_OPT_OUTS

QUIET_LOGGING = {
    "FLWR_LOG_LEVEL": "CRITICAL",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "ZENML_ENABLE_RICH_TRACEBACK": "false",
    "ZENML_LOGGING_VERBOSITY": "CRITICAL",
}
_LIBRARY_PREFIXES = "ZENML_", "MLFLOW_", "GX_", "FLWR_"
process_is_ours = False
"""True once `configure_process` has run."""


def build_child_environment() -> dict[str, str]:
    """Return `os.environ` without the user's library settings, and with telemetry disabled.

    Those settings may name the user's own servers, which must not receive signatures.
    """
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(_LIBRARY_PREFIXES)
    }
    thread_defaults = {
        # The matrices are small and numerous, so BLAS threads would only add contention.
        "OPENBLAS_NUM_THREADS": "1",
        # Spinning OpenMP threads starve the working thread on a busy machine.
        "GOMP_SPINCOUNT": "2000",
    }
    if cpu_count := inherited.get("INKPROOF_CORES"):
        thread_defaults["OMP_NUM_THREADS"] = cpu_count
    return thread_defaults | inherited | TELEMETRY_OPT_OUTS | QUIET_LOGGING


def isolate_environment() -> None:
    """Replace `os.environ` with `build_child_environment()`."""
    variables = build_child_environment()
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def configure_process() -> None:
    """Configure a process that runs only Inkproof, before it imports any library."""
    global process_is_ours
    process_is_ours = True
    isolate_environment()
    disable_heap_trimming()
    os.umask(0o077)  # Signatures are personal data.
    for number in signal.SIGINT, signal.SIGTERM:  # ZenML would otherwise record a failed step.
        signal.signal(number, signal.default_int_handler)
    # The libraries allocate millions of long-lived objects, and each collection takes seconds.
    gc.set_threshold(100_000)


def set_variables(variables: Mapping[str, str]) -> None:
    """Update `os.environ`, which is allowed only after `configure_process`."""
    if not process_is_ours:
        raise RuntimeError("A stack can be opened only through run_in_child_process.")
    os.environ.update(variables)


def authenticate_mlflow(address: str, username: str, password: str) -> str:
    """Return the tracking URI with which this process logs in to the MLflow server at `address`.

    MLflow takes credentials from the environment or from the URI. Its errors quote the URI, so
    they go there only in a process whose environment belongs to the caller.
    """
    if not username:
        return address
    if process_is_ours:
        set_variables({"MLFLOW_TRACKING_USERNAME": username, "MLFLOW_TRACKING_PASSWORD": password})
        return address
    return address.replace("://", f"://{quote(username, safe='')}:{quote(password, safe='')}@", 1)


def confine_to_workspace(workspace: Workspace) -> None:
    """Direct every library's settings, databases and temporary files into `workspace`."""
    directories = {
        "FLWR_HOME": workspace.scratch / "flower",
        "MPLCONFIGDIR": workspace.artifacts / "matplotlib",
        "TMPDIR": workspace.scratch,
        "TORCHINDUCTOR_CACHE_DIR": workspace.scratch / "inductor",
        "UV_CACHE_DIR": workspace.scratch / "uv",  # ZenML lists packages with Flower's uv.
        "ZENML_CONFIG_PATH": workspace.zenml,
        "ZENML_REPOSITORY_PATH": workspace.zenml,
    }
    set_variables({name: str(path) for name, path in directories.items()})
    set_variables({"MLFLOW_TRACKING_URI": workspace.tracking_uri})
    tempfile.tempdir = None
