"""Environment variables that disable the telemetry of third-party libraries."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TELEMETRY_OPT_OUTS = {
    "DO_NOT_TRACK": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "ZENML_ANALYTICS_OPT_IN": "false",
}
_environment_lock = threading.RLock()


@contextmanager
def disable_telemetry() -> Iterator[None]:
    """Set `TELEMETRY_OPT_OUTS` while a library is imported, and then restore `os.environ`.

    MLflow, ONNX Runtime and Flower read their opt-out on import, from the environment only.
    """
    with _environment_lock:
        previous = {name: os.environ.get(name) for name in TELEMETRY_OPT_OUTS}
        os.environ.update(TELEMETRY_OPT_OUTS)
        try:
            yield
        finally:
            for name, value in previous.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
