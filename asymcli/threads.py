"""Array work on all cores: blocks of rows on our own threads, with BLAS on one thread in each.

A block's result is then the same bits for any number of threads, and BLAS's pool never competes with ours.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

# Freeing one large allocation raises glibc's thresholds to its size (see mallopt(3)). Without that, every
# block's temporaries go back to the system and are faulted in again, which can double its time.
np.empty(30 * 2**20, dtype=np.uint8)

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def count() -> int:
    """The limit in force, else `OMP_NUM_THREADS`, else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or (int(asked) if asked.isdecimal() else 0) or cores or 1


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """None leaves the limit as it is."""
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


@lru_cache(maxsize=1)
def _blas_pools(modules_loaded: int) -> Any:
    """Finding the pools takes milliseconds, so look again only after an import, which may add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """BLAS's thread count is global: the first caller in lowers it and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limiter = _blas_pools(len(sys.modules)).limit(limits=1)
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limiter.restore_original_limits()


serial_blas = _SerialBlas()


@lru_cache
def _executor(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, as a forked child inherits a pool but none of its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="asymcli")


def in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on threads, with only a few results waiting at a time. `function` must not call this."""
    threads = count()
    with serial_blas:
        if threads == 1 or len(items) == 1:
            yield from map(function, items)
            return
        executor = _executor(threads, os.getpid())
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(executor.submit(copy_context().run, function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def blocks(length: int, size: int) -> list[slice]:
    """Slices of about equal length, none longer than `size`, that cover `range(length)`."""
    pieces = -(-length // size)
    return [slice(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)]
