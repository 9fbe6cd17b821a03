"""Array work on all cores: blocks of rows on our own threads, with BLAS on one thread in each.

A block's result is then the same bits for any number of threads, and BLAS's pool never competes with ours.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

# Freeing one large allocation raises glibc's thresholds to its size (see mallopt(3)). Without that, every
# block's temporaries go back to the system and are faulted in again, which can double its time.
np.empty(30 * 2**20, dtype=np.uint8)

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def cores() -> int:
    """Those that this process may use, given its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def count() -> int:
    """The limit in force, else `OMP_NUM_THREADS`, else all `cores`."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return _limit.get() or (int(asked) if asked.isdecimal() else 0) or cores()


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


class _SerialBlas(threading.local):
    """Each thread restores just what it lowered itself.

    A BLAS's limit is either each thread's own, or the whole process's and then changed by one thread only.
    """

    _lock = threading.Lock()

    def __init__(self) -> None:
        self.depth, self._lowered = 0, ExitStack()

    def __enter__(self) -> None:
        if not self.depth:
            with self._lock:
                pools = _blas_pools(len(sys.modules))
                if wide := [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]:
                    self._lowered.enter_context(pools.select(filepath=wide).limit(limits=1))
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if not self.depth:
            with self._lock:
                self._lowered.close()


serial_blas = _SerialBlas()


@lru_cache
def _executor(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, as a forked child inherits a pool but none of its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="asymcli")


def in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on threads, with only a few results waiting at a time. Within `function` it is serial."""
    if serial_blas.depth:
        yield from _pipelined(function, items)
        return
    # BLAS is never held across a `yield`, as the consumer may not come back.
    for chunk in blocks(len(items), 16 * count() if len(items) > 1 else 1):
        with serial_blas:
            results = list(_pipelined(function, items[chunk]))
        yield from results


def _pipelined(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    def call(item: Item) -> Result:
        with serial_blas, limited(1):
            return function(item)

    if len(items) <= 1 or (threads := count()) == 1:
        yield from map(function, items)
        return
    executor = _executor(threads, os.getpid())
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(copy_context().run, call, item))
            if len(waiting) > 2 * threads:
                yield waiting[0].result()
                waiting.popleft()
        while waiting:
            yield waiting[0].result()
            waiting.popleft()
    finally:
        wait([future for future in waiting if not future.cancel()])


def blocks(length: int, size: int) -> list[slice]:
    """Slices of about equal length, none longer than `size`, that cover `range(length)`."""
    pieces = -(-length // size)
    return [slice(length * i // pieces, length * (i + 1) // pieces) for i in range(pieces)]
