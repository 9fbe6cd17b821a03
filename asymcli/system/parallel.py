"""One function over many items, on this machine's cores or on a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from asymcli.core.errors import WorkerDied

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Where work runs: on `jobs` local cores, or on a Dask cluster."""

    jobs: int | None = None  # None for every core
    scheduler: str | None = None  # a Dask scheduler's address

    def count(self) -> int:
        """How many tasks run at once on this machine."""
        from joblib import cpu_count

        return self.jobs or cpu_count()


def as_finished(
    function: Callable[[Item], Result], items: Iterable[Item], workers: Workers, *, processes: bool = False
) -> Iterator[Result]:
    """The results in the order in which they finish. `items` is read only as workers fall idle.

    Local workers are threads, which start at no cost, unless `processes` asks for more.
    """
    if workers.scheduler:
        with mapping(function, workers) as finished:
            yield from finished(items)
    elif workers.jobs == 1:
        yield from map(function, items)
    else:
        from joblib import Parallel, delayed

        loky = {"backend": "loky", "initializer": _obey, "initargs": (os.getpid(),), "max_nbytes": None}
        parallel = Parallel(
            n_jobs=workers.count(),
            return_as="generator_unordered",
            batch_size=1,
            pre_dispatch="n_jobs",
            **(loky if processes else {"backend": "threading"}),
        )
        results = parallel(delayed(function)(item) for item in items)
        try:
            for result in results:  # noqa: UP028
                yield result
        except BrokenExecutor as error:
            raise WorkerDied("the worker process died; if memory ran out, use fewer --jobs") from error
        finally:
            with warnings.catch_warnings(action="ignore"):  # that an interrupt left tasks unused
                results.close()


@contextmanager
def mapping(
    function: Callable[[Item], Result], workers: Workers, *, processes: bool = False
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """`as_finished` for many rounds of items. A cluster is connected to, and sent `function`, only once."""
    if workers.scheduler:
        from asymcli.system.cluster import on_cluster

        with on_cluster(function, workers.scheduler) as finished:
            yield finished
    else:
        yield lambda items: as_finished(function, items, workers, processes=processes)


def _obey(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end with it however it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
