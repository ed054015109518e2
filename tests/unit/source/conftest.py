import os
import socket

import pytest

from tfrefit.source import transfer


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A mistake must fail the test, not reach the default addresses."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", f"the test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(transfer, "sleep", taken.append)
    return taken
