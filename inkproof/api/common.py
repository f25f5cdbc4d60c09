"""The parts of the lower packages that the interfaces share. Importing them is quick."""

from pipelines.environment import configure_process
from sigmodels.errors import format_list
from sigmodels.host import LOOPBACK, get_current_user
from sigmodels.storage.workspace import Workspace
from steps.progress import (
    LOG_INTERVAL_SECONDS,
    TASK_WIDTH,
    ProgressEvent,
    format_duration,
    log_info,
    set_log_handler,
)

__all__ = [
    "LOG_INTERVAL_SECONDS",
    "LOOPBACK",
    "TASK_WIDTH",
    "ProgressEvent",
    "Workspace",
    "configure_process",
    "format_duration",
    "format_list",
    "get_current_user",
    "log_info",
    "set_log_handler",
]
