"""Signs of life for systemd, which restarts a service that has `WatchdogSec` when they stop."""

import os
import socket
from contextlib import suppress


def show_life() -> None:
    """Call it from the thread that forecasts: one of its own would go on while the watcher hangs."""
    address, own = os.environ.get("NOTIFY_SOCKET"), str(os.getpid())
    if address and "WATCHDOG_USEC" in os.environ and os.environ.get("WATCHDOG_PID", own) == own:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.setblocking(False)
            line.sendto(b"WATCHDOG=1", "\0" + address[1:] if address.startswith("@") else address)
