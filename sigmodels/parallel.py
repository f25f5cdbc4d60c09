"""Thread pools for image processing."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from typing import Any, TypeVar

import cv2

from sigmodels.progress import ProgressCallback, ignore_progress

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES_VARIABLE = "INKPROOF_CORES"


def get_cpu_count() -> int:
    """Return the usable CPUs, within the cgroup quota, the affinity mask and `INKPROOF_CORES`."""
    limit = os.environ.get(CORES_VARIABLE, "")
    cpu_count = cv2.getNumberOfCPUs()
    return min(cpu_count, int(limit) or 1) if limit.isdecimal() else cpu_count


class _SingleBlasThread(ContextDecorator):
    """Limits BLAS to one thread, which is fastest for many small matrices.

    The limit is process-wide and reference-counted: the last exit restores the caller's setting.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    @cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._limit = self._libraries.limit(limits=1)
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._limit.restore_original_limits()


single_blas_thread = _SingleBlasThread()


def map_threaded(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    total: int,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Result]:
    """Map `function` over `items` in a thread pool. Pillow, OpenCV and NumPy release the GIL.

    Args:
        function: Called once for each item.
        items: Consumed lazily, so memory stays bounded.
        total: The number of items, for `progress`.
        progress: Called after each result.

    Yields:
        The results, in the order of `items`.
    """
    with single_blas_thread, ThreadPoolExecutor(workers := get_cpu_count()) as pool:
        for completed, result in enumerate(map_ordered(pool, function, items, 2 * workers), 1):
            progress(completed, total)
            yield result


def map_ordered(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], prefetch_count: int
) -> Iterator[Result]:
    """Like `pool.map`, but submit at most `prefetch_count` items ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > prefetch_count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
