"""Process setup for a step that runs in a pod of its own."""

import os
import signal

from steps.progress import log_to_stderr

STEP_POD_VARIABLE = "INKPROOF_STEP_POD"


def configure_step_pod() -> None:
    """In a step's pod, log to standard error and exit with status 143 on eviction.

    Kubernetes replaces a pod that exits with that status. ZenML's handler would fail the step.
    """
    if STEP_POD_VARIABLE in os.environ:
        log_to_stderr()
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
