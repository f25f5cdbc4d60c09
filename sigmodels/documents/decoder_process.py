"""Decoding in a child process that is killed at a memory or CPU limit.

The headers of PDF, JPEG 2000, AVIF and HEIF do not bound the memory that their decoders allocate.
An rlimit would not do: after a failed allocation, PDFium renders the page without that image.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, LifoQueue
from typing import Any, TypeVar

from sigmodels.documents import decoder_worker
from sigmodels.errors import UnusableImageError

MAX_CPU_SECONDS = 60
MAX_IDLE_BYTES = 150_000_000
POLL_SECONDS = 0.01

Result = TypeVar("Result")


class _Worker:
    """A child process that runs `decoder_worker`. It exits when its stdin is closed."""

    def __init__(self) -> None:
        import psutil

        self.process = psutil.Popen(
            [sys.executable, "-P", decoder_worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Otherwise Ctrl-C would look like a decoder crash.
        )
        self.content_key: object = None

    def send_request(self, request: object, max_bytes: int) -> Any:
        """Return the response, or raise `UnusableImageError` if the process had to be killed."""
        finished = threading.Event()
        with ThreadPoolExecutor(1) as executor:
            violation = executor.submit(self._enforce_limits, finished, max_bytes)
            try:
                pickle.dump(request, self.process.stdin)
                self.process.stdin.flush()
                response = pickle.load(self.process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                response = None
            finally:
                finished.set()
        if violation.result() or response is None:
            raise UnusableImageError(violation.result() or "is damaged: its decoder crashed")
        return response

    def _enforce_limits(self, finished: threading.Event, max_bytes: int) -> str | None:
        """Poll until `finished` is set. At a limit, kill the process and return the message."""
        import psutil

        with suppress(psutil.NoSuchProcess):
            deadline = sum(self.process.cpu_times()[:2]) + MAX_CPU_SECONDS
            while not finished.wait(POLL_SECONDS):
                if self.process.memory_info().rss > max_bytes:
                    limit = f"{max_bytes // 10**6:,} MB of memory"
                elif sum(self.process.cpu_times()[:2]) > deadline:
                    limit = f"{MAX_CPU_SECONDS} seconds"
                else:
                    continue
                self.process.kill()
                return f"needs more than {limit} to decode a page. Save it at a lower resolution"
        return None

    def stop_process(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
        self.process.communicate()


_idle_workers: LifoQueue[_Worker] = LifoQueue()
if hasattr(os, "register_at_fork"):  # A forked process must not share its parent's pipes.
    os.register_at_fork(after_in_child=_idle_workers.queue.clear)


@dataclass(frozen=True)
class IsolatedDecoder:
    """Runs functions of `decoder_worker` on one file, which is sent to a worker only once."""

    content: bytes
    key: object = field(default_factory=object)

    def run_operation(
        self, operation: Callable[..., Result], *arguments: object, max_bytes: int
    ) -> Result:
        """Return `operation(content, *arguments)`.

        Args:
            operation: A function of `decoder_worker`.
            arguments: Its arguments after the file's content.
            max_bytes: The limit on the worker's resident memory, besides copies of the file.

        Raises:
            UnusableImageError: The file is corrupt, or decoding exceeded a limit.
        """
        worker = _acquire_worker()
        file_bytes = 2 * len(self.content)
        new_content = None if worker.content_key is self.key else self.content
        worker.content_key = self.key
        is_reusable = False
        try:
            request = operation.__name__, new_content, arguments
            message, result = worker.send_request(request, max_bytes + file_bytes)
            is_reusable = worker.process.memory_info().rss < MAX_IDLE_BYTES + file_bytes
        finally:
            if is_reusable:
                _idle_workers.put(worker)
            else:
                worker.stop_process()
        if message:
            raise UnusableImageError(message)
        return result


def _acquire_worker() -> _Worker:
    with suppress(Empty):
        while (worker := _idle_workers.get_nowait()).process.poll() is not None:
            worker.stop_process()
        return worker
    return _Worker()
