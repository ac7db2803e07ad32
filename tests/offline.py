"""Keeps tests off the network: every service's address is a closed local port, and only loopback connects."""

import ipaddress
import os
import socket

import pytest

SETTINGS = ("CDSAPI_URL", "RAINAHEAD_ARCO_URL", "RAINAHEAD_MRMS_URL", "RAINAHEAD_NGL_URL")


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", None)


@pytest.fixture(scope="session")
def closed_port():
    """An address that refuses: the port is ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, closed_port):
    """Yields the hosts that were blocked. Any that are left fail the test, even if it caught the error."""
    blocked = []

    def guarded(original, host_of):
        def call(*arguments, **options):
            if not is_loopback(host := host_of(*arguments, **options)):
                blocked.append(host)
                raise PermissionError(f"Tests stay on loopback, not {host}")
            return original(*arguments, **options)

        return call

    def peer(connection, address):
        return address[0] if isinstance(address, tuple) else None

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda host, *_, **__: host))
    for method in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, method, guarded(getattr(socket.socket, method), peer))
    for name in SETTINGS:
        monkeypatch.setenv(name, closed_port)
    monkeypatch.delenv("CDSAPI_KEY", raising=False)
    monkeypatch.setenv("CDSAPI_RC", os.devnull)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "*")
    yield blocked
    assert not blocked, f"The test tried to reach {blocked}"
