"""A site's SuperNode process, and the loop that handles its messages.

By default a SuperNode executes code from the coordinator, and returns the text of any error. Here
it only relays messages, and the site's own process handles them.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from flwr.clientapp import ClientApp
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest, SendTaskHeartbeatRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, ObjectPushError
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.protobuf.client import ProtobufClientInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from sigmodels.errors import BadInputError, InkproofError
from sigmodels.federated.credentials import Invitation
from sigmodels.host import LOOPBACK, create_listener
from sigmodels.telemetry import TELEMETRY_OPT_OUTS

POLL_SECONDS = 0.3
AUTHENTICATED_METHODS = frozenset({"/flwr.proto.Runtime/AcquireTask"})
JOINED_LOG_TEXT = "SuperNode ID"
REJECTED_LOG_TEXT = "Failed to initialize"
BAD_CERTIFICATE_LOG_TEXT = "CERTIFICATE_VERIFY_FAILED"


class _LocalClient(RuntimeHttpClient):
    """A client of the local SuperNode that ignores the environment's proxy settings."""

    def __init__(self, address: str, interceptor: ProtobufClientInterceptor) -> None:
        super().__init__(address, interceptors=[interceptor])
        self._client.close()
        self._client = httpx.Client(timeout=self._client.timeout, trust_env=False)


class _MessageLostError(Exception):
    """A message expired or was truncated. The SuperNode may block on it, so it is restarted."""


def run_site(
    invitation: Invitation, app: ClientApp, is_done: Callable[[], bool], log_path: Path
) -> None:
    """Handle the coordinator's messages, and reconnect if it restarts.

    Args:
        invitation: The coordinator's address and the site's credentials.
        app: The message handler.
        is_done: The loop ends when this returns True.
        log_path: Receives the SuperNode's log.
    """
    while not is_done():
        with _start_supernode(invitation, log_path) as (process, address, secret):
            authenticator = SuperExecAuthHttpInterceptor(
                master_secret=secret, protected_methods=AUTHENTICATED_METHODS
            )
            with _LocalClient(address, authenticator) as node, suppress(_MessageLostError):
                while process.poll() is None and not is_done():
                    time.sleep(POLL_SECONDS)
                    if token := _acquire_task(node):
                        _handle_task(app, address, token)
        if not is_done():
            _require_joined(invitation, log_path)


def _acquire_task(node: RuntimeHttpClient) -> str | None:
    with suppress(httpx.TransportError):  # The SuperNode is starting or has exited.
        request = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])
        return node.AcquireTask(request).token
    return None


def _handle_task(app: ClientApp, address: str, token: str) -> None:
    with _LocalClient(address, RuntimeTokenHttpInterceptor(token)) as node:

        def send_heartbeat() -> bool:
            """Unlike Flower's heartbeat, do not interrupt the process if the task expires."""
            with suppress(httpx.HTTPError):
                node.SendTaskHeartbeat(SendTaskHeartbeatRequest())
            return True

        time.sleep(POLL_SECONDS)  # The SuperNode offers a task before storing its message.
        heartbeat = HeartbeatSender(send_heartbeat)
        heartbeat.start()
        try:
            with _translate_transport_errors():
                message, context, _, _ = pull_task_input(node)
            reply = app(message, context)
            with _translate_transport_errors():
                push_message(node, reply, context)
                push_task_output(node, context, SubStatus.COMPLETED, "")
        finally:
            heartbeat.stop()


@contextmanager
def _translate_transport_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, ObjectPullError, ObjectPushError, RuntimeError) as error:
        raise _MessageLostError from error


@contextmanager
def _start_supernode(
    invitation: Invitation, log_path: Path
) -> Iterator[tuple[subprocess.Popen[bytes], str, bytes]]:
    """Yield the process, the URL of its local Runtime API, and that API's secret."""
    secret = secrets.token_hex()
    with create_listener(LOOPBACK, 0) as listener:
        port = listener.getsockname()[1]
    files = {
        "root-certificates": invitation.authority,
        "auth-supernode-private-key": invitation.key,
        "superexec-auth-secret-file": secret,
    }
    with TemporaryDirectory() as directory, log_path.open("wb") as log_file:
        command = [sys.executable, "-P", "-m", f"{__package__}.node_process", "--isolation=process"]
        command += [f"--superlink={invitation.address}", f"--host={LOOPBACK}", f"--port={port}"]
        for option, content in files.items():
            Path(directory, option).write_text(content, encoding="utf-8")
            command.append(f"--{option}={Path(directory, option)}")
        no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        environment = os.environ | TELEMETRY_OPT_OUTS | {"FLWR_LOG_LEVEL": "INFO"}
        environment |= {"FLWR_HOME": directory, "no_proxy": f"{LOOPBACK},{no_proxy}"}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log_file, stderr=log_file, env=environment
        ) as process:
            yield process, f"http://{LOOPBACK}:{port}", secret.encode()


def _require_joined(invitation: Invitation, log_path: Path) -> None:
    log_text = log_path.read_text(encoding="utf-8", errors="replace")
    if JOINED_LOG_TEXT in log_text:
        return
    if BAD_CERTIFICATE_LOG_TEXT in log_text:
        raise BadInputError(
            f"The server at {invitation.address} does not have the certificate that the invitation "
            "names, so nothing was sent to it."
        )
    if REJECTED_LOG_TEXT in log_text:
        raise BadInputError(
            f"The coordinator at {invitation.address} rejected {invitation.site}. The "
            "invitation is revoked, replaced or newer than the coordinator's start; or the site is "
            f"connected, or was within the last minute; or the two clocks differ. See {log_path}"
        )
    raise InkproofError(f"Flower's SuperNode did not start. See {log_path}")
