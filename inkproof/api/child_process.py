"""Running a pipeline in a child process.

ZenML and MLflow keep their settings in globals and environment variables, so a run in the
caller's process would read and change the caller's. Unlike `multiprocessing`, this does not import
the caller's script again.

The child reads a pickled function from standard input. It writes pickled messages to standard
output: log records and progress events, and then one result.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from pipelines import environment
from sigmodels.errors import InkproofError
from steps.progress import (
    ProgressEvent,
    get_progress_listener,
    logger,
    set_log_handler,
    use_progress_listener,
)

Result = TypeVar("Result")
STDERR_TAIL_BYTES = 2000


def run_in_child_process(function: Callable[[], Result], always: bool = False) -> Result:
    """Call `function` in a child process, and relay its log records and progress events.

    Args:
        function: A picklable function with a picklable result.
        always: Start a child even from a process that runs only Inkproof, where `function` is
            otherwise called directly. The service and the app need this, as they have threads.

    Raises:
        InkproofError: The one that `function` raised, or one that describes any other failure.
    """
    if environment.process_is_ours and not always:
        return function()
    request = pickle.dumps((function, get_progress_listener() is not None))
    with (
        TemporaryFile() as stderr,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=environment.build_child_environment(),
        ) as child,
    ):
        assert child.stdin
        assert child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(request)
            result = _forward_messages(child.stdout)
        except EOFError:
            status = child.wait()
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - STDERR_TAIL_BYTES))
            tail = stderr.read().decode(errors="replace")
            message = f"{tail}\nThe run's process ended with status {status}. Call it again."
            raise InkproofError(message.strip()) from None
        except BaseException:
            child.terminate()
            raise
    if isinstance(result, InkproofError):
        raise result
    return result


def _forward_messages(pipe: IO[bytes]) -> Any:
    """Pass on the child's log records and progress events, and return its result."""
    listener = get_progress_listener()
    while True:
        message = pickle.load(pipe)
        if isinstance(message, logging.LogRecord):
            if logger.isEnabledFor(message.levelno):
                logger.handle(message)
        elif isinstance(message, ProgressEvent) and listener:
            listener(message)
        else:
            return message


class _MessagePipe:
    """The child's end of the pipe, with the interface that `QueueHandler` needs."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock:
            self._pipe.write(pickle.dumps(message))
            self._pipe.flush()


def _run_child() -> None:
    pipe = _MessagePipe(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries must not print into the pipe.
    environment.configure_process()
    set_log_handler(QueueHandler(pipe))  # type: ignore[arg-type]
    try:
        function, has_listener = pickle.load(sys.stdin.buffer)
        with use_progress_listener(pipe.put_nowait if has_listener else None):
            result = function()
    except InkproofError as error:
        result = error
    except Exception:
        result = InkproofError(f"The run failed.\n{traceback.format_exc()}")
    pipe.put_nowait(result)


if __name__ == "__main__":
    _run_child()
