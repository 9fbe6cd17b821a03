"""One function over many items, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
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
        from asymcli.cluster import on_cluster

        return on_cluster(function, items, workers.scheduler)
    if workers.jobs == 1:
        return map(function, items)
    from joblib import Parallel, delayed

    parallel = Parallel(
        n_jobs=workers.count(),
        backend="loky" if processes else "threading",
        return_as="generator_unordered",
        batch_size=1,
        pre_dispatch="n_jobs",
        max_nbytes=None,
    )
    return parallel(delayed(function)(item) for item in items)
