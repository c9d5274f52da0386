"""Running a kernel over a range of rows on several cores."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numba


def default_threads() -> int:
    """Return the cores that this process may use, or `NUMBA_NUM_THREADS` if that is set."""
    return numba.config.NUMBA_NUM_THREADS


def run_in_parts(function: Callable[[int, int], None], rows: int, parts: int) -> None:
    """Call `function(first, last)` on `parts` slices of the rows at once."""
    bounds = [rows * part // parts for part in range(parts + 1)]
    pool = _pool(os.getpid())
    others = [pool.submit(function, bounds[part], bounds[part + 1]) for part in range(1, parts)]
    try:
        function(0, bounds[1])
    finally:
        wait(others)
    for other in others:
        other.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's own pool: a fork inherits no threads. Numba's OpenMP pool would kill the child."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="hmm-sched")
