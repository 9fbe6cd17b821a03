import socket

import pytest

from asymcli.core.errors import InputError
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
