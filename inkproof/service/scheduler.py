"""Sharing the CPU cores and the decoding memory fairly between requests."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from inkproof.service.errors import ServiceError

Result = TypeVar("Result")
PIXEL_TIMEOUT_SECONDS = 10
TIME_SLICE_SECONDS = 1


class FairSemaphore:
    """A weighted semaphore that serves its waiters first in, first out."""

    def __init__(self, capacity: int) -> None:
        self.available = capacity
        self._waiters: deque[object] = deque()
        self._condition = threading.Condition()

    def acquire(self, amount: int = 1, timeout: float | None = None) -> bool:
        with self._condition:
            ticket = object()
            self._waiters.append(ticket)
            is_acquired = self._condition.wait_for(
                lambda: self._waiters[0] is ticket and amount <= self.available, timeout
            )
            self._waiters.remove(ticket)
            if is_acquired:
                self.available -= amount
            self._condition.notify_all()
            return is_acquired

    def release(self, amount: int = 1) -> None:
        with self._condition:
            self.available += amount
            self._condition.notify_all()


class Scheduler:
    """Runs each request in a thread, with at most `core_count` of them working at once.

    A small file can decode to many huge pages. So a request holds its share of `max_pixels` for one
    page at a time, and between pages it yields its core to the requests that are waiting.
    """

    def __init__(self, core_count: int, max_requests: int, max_pixels: int) -> None:
        self.max_pixels = max_pixels
        self._cores = FairSemaphore(core_count)
        self._pixels = FairSemaphore(max_pixels)
        self._executor = ThreadPoolExecutor(max_requests)
        self._thread_state = threading.local()
        self._last_progress = time.monotonic()

    @property
    def stalled_seconds(self) -> float:
        """For how long every core has been held by a request that has not finished a page."""
        return 0 if self._cores.available else time.monotonic() - self._last_progress

    async def run_request(self, function: Callable[[], Result]) -> Result:
        def run_on_core() -> Result:
            self._acquire_core()
            try:
                return function()
            finally:
                self._cores.release()

        return await asyncio.get_running_loop().run_in_executor(self._executor, run_on_core)

    def require_within_budget(self, pixel_count: int) -> None:
        if pixel_count > self.max_pixels:
            message = f"The images need over {self.max_pixels / 1e6:g} megapixels of memory."
            raise ServiceError("too_many_pixels", message)

    @contextmanager
    def reserve_pixels(self, pixel_count: int) -> Iterator[None]:
        """Hold memory for one page. Only a function inside `run_request` may call it."""
        self.require_within_budget(pixel_count)
        if time.monotonic() - self._thread_state.slice_start > TIME_SLICE_SECONDS:
            self._cores.release()
            self._acquire_core()
        if not self._pixels.acquire(pixel_count, PIXEL_TIMEOUT_SECONDS):
            raise ServiceError("pixel_budget_busy", headers={"Retry-After": "1"})
        try:
            yield
        finally:
            self._pixels.release(pixel_count)

    def _acquire_core(self) -> None:
        self._cores.acquire()
        self._last_progress = self._thread_state.slice_start = time.monotonic()
