"""ONNX Runtime sessions on the CPU, with telemetry disabled."""

from typing import Any

from sigmodels.parallel import get_cpu_count
from sigmodels.telemetry import disable_telemetry


def create_session(content: bytes) -> Any:
    """Return an inference session for the serialised ONNX model `content`."""
    # The native library reads its opt-out when it initialises: at import, or in the first session.
    with disable_telemetry():
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # For Windows.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_cpu_count()
        # Spin-waiting threads would take CPU time from the other stages.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
