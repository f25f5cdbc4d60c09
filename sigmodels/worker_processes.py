"""A process pool for work that is bound by the GIL."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any

from loky import ProcessPoolExecutor

from sigmodels.errors import InkproofError
from sigmodels.host import disable_heap_trimming
from sigmodels.parallel import CORES_VARIABLE, Item, Result, map_ordered

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    [CORES_VARIABLE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
)
_function: Callable[[Any], Any]


def map_multiprocess(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Map `function` over `items` in order. It is pickled once for each of the `workers`.

    Unlike `multiprocessing`, loky does not re-import the caller's `__main__`.
    """
    options = {"initializer": _initialize_worker, "initargs": (function, os.getpid())}
    try:
        with ProcessPoolExecutor(workers, env=SINGLE_THREAD_ENVIRONMENT, **options) as pool:
            yield from map_ordered(pool, _call_function, items, 4 * workers)
    except BrokenExecutor as error:
        message = "A worker process ended, perhaps for lack of memory. Try again."
        raise InkproofError(message) from error


def _initialize_worker(function: Callable[[Any], Any], parent_pid: int) -> None:
    global _function
    _function = function
    disable_heap_trimming()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_watch_parent, args=(parent_pid,), daemon=True).start()


def _call_function(item: Any) -> Any:
    return _function(item)


def _watch_parent(parent_pid: int) -> None:
    """Exit when the process is orphaned, since a killed parent cannot stop its workers."""
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)
