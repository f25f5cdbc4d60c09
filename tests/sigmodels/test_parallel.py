import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sigmodels.errors import InkproofError
from sigmodels.parallel import map_threaded, single_blas_thread
from sigmodels.worker_processes import map_multiprocess


def get_blas_thread_counts(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}


def test_the_callers_blas_threads_are_restored_after_the_last_call():
    with threadpool_limits(2, "blas"):
        with single_blas_thread:
            assert list(map_threaded(get_blas_thread_counts, range(3), 3)) == [{1}] * 3
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == {2}


def test_a_worker_that_dies_gives_a_clear_error():
    with pytest.raises(InkproofError, match="process ended"):
        list(map_multiprocess(os._exit, [9, 9], 2))
