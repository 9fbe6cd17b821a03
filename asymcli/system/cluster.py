"""Tasks on a Dask cluster.

joblib's Dask backend scatters large arguments, and scattered data dies with the worker that holds
it. Here everything travels inside a task, which the scheduler can run again on another worker.
"""

import hashlib
import itertools
import logging
import pickle
import queue
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from asymcli import __version__
from asymcli.core.errors import AsymcliError, InputError, WorkerDied
from asymcli.system.files import own_source

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKER_SECONDS = 60
_QUIET_SECONDS = 5  # with no result, after which the workers are counted


@contextmanager
def on_cluster(
    function: Callable[[Item], Result], address: str
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """A map of `function` that gives results in the order in which they finish. It may be used many times."""
    with connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # its advice is to scatter
        # Pickled here so that Dask does not search the arguments for tasks of its own.
        shared = client.submit(_load, _code(), pickle.dumps(function), pure=False)
        yield partial(_as_finished, client, address, shared)


def _as_finished(client: Any, address: str, shared: Any, items: Iterable[Any]) -> Iterator[Any]:
    from distributed import KilledWorker

    waiting, running, code = iter(items), set[Any](), _code()
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    while True:
        with _connection_to(address):
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
        for item in itertools.islice(waiting, max(0, room)):
            future = client.submit(_call, code, shared, pickle.dumps(item), pure=False)
            future.add_done_callback(finished.put)
            running.add(future)
        if not running:
            return
        with _connection_to(address):
            future = _while_workers_last(client, address, partial(finished.get, timeout=_QUIET_SECONDS))
            running.remove(future)
            if not (error := future.exception() if future.status == "error" else None):
                # If its worker dies before it is fetched, it waits to be computed again.
                result = _while_workers_last(
                    client, address, partial(future.result, _WAIT_FOR_WORKER_SECONDS)
                )
        if isinstance(error, KilledWorker):
            raise WorkerDied(f"{address}: several workers in turn died on the same task") from error
        if error:
            raise error
        yield result


@contextmanager
def _connection_to(address: str) -> Iterator[None]:
    """Around calls of the client only, so that a task's own OSError stays what it is."""
    try:
        yield
    except (CancelledError, OSError) as error:
        raise AsymcliError(f"{address}: the connection to the Dask scheduler was lost") from error


def _while_workers_last(client: Any, address: str, wait: Callable[[], Result]) -> Result:
    """Try `wait` until it does not time out. Dask itself would wait for a new worker for ever."""
    while True:
        with suppress(queue.Empty, TimeoutError):
            return wait()
        if not _has_worker(client):
            raise AsymcliError(f"{address}: the Dask cluster lost its last worker, and no other has joined")


def _has_worker(client: Any) -> bool:
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
        return True
    return False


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
    if not _has_worker(client):
        client.close()
        raise InputError(f"--scheduler: the Dask scheduler at {address} has no workers")
    return client


def _code() -> str:
    return f"{__version__} (source {hashlib.sha256(''.join(own_source('.')).encode()).hexdigest()[:12]})"


def _load(code: str, pickled: bytes) -> Any:
    if code != _code():
        raise InputError(
            f"--scheduler: a worker has asymcli {_code()}, and this machine has {code}; "
            "install the same on both, and restart the worker"
        )
    return pickle.loads(pickled)


def _call(code: str, function: Callable[[Any], Any], item: bytes) -> Any:
    """Each task checks the code, as `function` may have been loaded on another worker."""
    return function(_load(code, item))
