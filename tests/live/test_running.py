import signal
import socket
import tempfile
import threading
from contextlib import suppress

import pytest

from rainahead.live.running import keep_watching, stopping_on_signals


@pytest.mark.parametrize("kind", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_watch_even_inside_code_that_swallows_every_exception(kind):
    stop, earlier = threading.Event(), signal.getsignal(kind)
    with stopping_on_signals(stop):
        with suppress(BaseException):
            signal.raise_signal(kind)
        assert stop.wait(10)
    assert signal.getsignal(kind) is earlier


def test_a_second_ctrl_c_does_not_wait(request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    with stopping_on_signals(threading.Event()):
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="systemd is for Linux")
def test_the_watchdog_hears_of_a_watcher_only_while_it_does_not_hang(start, monkeypatch):
    _, rounds = start()
    stop, hanging = threading.Event(), threading.Event()

    def hang():
        hanging.set()
        stop.wait(120)

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{folder}/notify")
        manager.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"{folder}/notify")
        monkeypatch.setenv("WATCHDOG_USEC", "1000000")
        monkeypatch.delenv("WATCHDOG_PID", raising=False)
        monkeypatch.setattr("rainahead.live.running.ROUND_S", 0.01)
        thread = threading.Thread(target=keep_watching, args=(rounds.watcher, stop), daemon=True)
        thread.start()
        try:
            assert [manager.recv(64), manager.recv(64)] == [b"WATCHDOG=1"] * 2
            monkeypatch.setattr(rounds.watcher, "forecast_news", hang)
            assert hanging.wait(60)
            manager.settimeout(0.3)
            with pytest.raises(TimeoutError):
                for _ in range(1000):
                    manager.recv(64)
        finally:
            stop.set()
            thread.join(60)
