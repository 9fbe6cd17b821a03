"""Tasks on a Dask cluster.

joblib's Dask backend scatters large arguments, and scattered data dies with the worker that holds
it. Here everything travels inside a task, which the scheduler can run again on another worker.
"""

import itertools
import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from asymcli import __version__
from asymcli.core.errors import AsymcliError, InputError, WorkerDied

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKER_SECONDS = 60


def on_cluster(function: Callable[[Item], Result], items: Iterable[Item], address: str) -> Iterator[Result]:
    """The results in the order in which they finish."""
    with connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # its advice is to scatter
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        # Pickled here so that Dask does not search the arguments for tasks of its own.
        shared = client.submit(_unpack, pickle.dumps(function), __version__, pure=False)
        waiting = (client.submit(_call, shared, pickle.dumps(item), pure=False) for item in items)
        running = as_completed(loop=client.loop)

        def fill() -> None:
            room = 2 * max(1, sum(client.nthreads().values())) - running.count()
            running.update(list(itertools.islice(waiting, max(0, room))))

        try:
            fill()
            for future in running:
                yield future.result()
                fill()
        except KilledWorker as error:
            raise WorkerDied(f"{address}: several workers in turn died on the same task") from error
        except (FutureCancelledError, OSError) as error:
            raise AsymcliError(f"{address}: the connection to the Dask scheduler was lost") from error


def connect(address: str) -> Any:
    """A client of a scheduler that has at least one worker."""
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'asymcli[cluster]'") from error
    # It would print tracebacks for a lost connection, which is reported as an error anyway.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        get_address_host_port(address)
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"--scheduler: expected an address such as tcp://10.0.0.1:8786, not '{address}'"
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}") from error
    try:
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
    except TimeoutError as error:
        client.close()
        raise InputError(f"--scheduler: the Dask scheduler at {address} has no workers") from error
    return client


def _unpack(function: bytes, version: str) -> Any:
    if version != __version__:
        raise InputError(f"--scheduler: a worker has asymcli {__version__}, and this machine has {version}")
    return pickle.loads(function)


def _call(function: Callable[[Any], Any], item: bytes) -> Any:
    return function(pickle.loads(item))
