import os
import socket
import threading

import pytest

from asymcli.core.errors import AsymcliError, InputError
from asymcli.system import cluster

pytest.importorskip("distributed")


@pytest.mark.parametrize("address", ["nonsense://x", "no-port", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="expected an address"):
        cluster.connect(address)


def test_an_address_with_no_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            cluster.connect(address)


@pytest.fixture
def local():
    """A scheduler and a worker on loopback, in this process."""
    from distributed import LocalCluster

    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as started:
        yield started


def test_a_tasks_own_error_is_raised_as_it_is(local, tmp_path):
    with cluster.on_cluster(os.listdir, local.scheduler_address) as finished:
        assert list(finished([tmp_path] * 5)) == [[]] * 5
        with pytest.raises(FileNotFoundError, match="absent"):
            list(finished([tmp_path / "absent"]))


def test_a_worker_with_other_code_is_refused_by_every_task(local, monkeypatch):
    with cluster.on_cluster(abs, local.scheduler_address) as finished:
        assert list(finished([-1])) == [1]
        ours, here = cluster.own_source("."), threading.current_thread()
        monkeypatch.setattr(cluster, "own_source", lambda _: ours[threading.current_thread() is not here :])
        with pytest.raises(InputError, match=r"a worker has asymcli .* install the same"):
            list(finished([-1]))


def test_the_loss_of_the_last_worker_ends_the_wait(local, monkeypatch):
    def items():
        local.scale(0)
        local.sync(local._correct_state)
        yield -1

    with cluster.on_cluster(abs, local.scheduler_address) as finished:
        monkeypatch.setattr(cluster, "_QUIET_SECONDS", 0.1)
        monkeypatch.setattr(cluster, "_WAIT_FOR_WORKER_SECONDS", 0.3)
        with pytest.raises(AsymcliError, match="lost its last worker"):
            list(finished(items()))
