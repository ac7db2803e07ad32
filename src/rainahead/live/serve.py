"""`rainahead.serve`"""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pandas as pd

from rainahead.live import running
from rainahead.live.channels import is_loopback
from rainahead.live.config import Config, Serving, read_watch_file
from rainahead.live.watch import open_watcher
from rainahead.live.watcher import Watcher
from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.outputs import PathLike

log = logging.getLogger(__name__)
TOKEN_VARIABLE = "RAINAHEAD_TOKEN"
SHORTEST_TOKEN = 16
REPLAY_PAUSE_S = 3.0


def serve(
    config: PathLike,
    *,
    host: str | None = None,
    port: int | None = None,
    replay: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Run `watch` with a web page and a read-only JSON API, until `stop` is set or Ctrl-C is pressed.

    Args:
        config: The watch file.
        host: The address to listen on, by default 127.0.0.1. Any but this machine's loopback needs a
            token, in RAINAHEAD_TOKEN or under [serve].
        port: By default 8000. With 0, any that is free.
        replay: Play all the files as an exercise, and deliver nothing.
        stop: An event with which another thread ends the server.

    Examples:
        >>> import pathlib, threading
        >>> _ = pathlib.Path("watch.toml").write_text('[[source]]\\nfiles = "sample-radar.nc"')
        >>> stop = threading.Event()
        >>> threading.Timer(1, stop.set).start()
        >>> rainahead.serve("watch.toml", port=0, stop=stop)
    """
    serve_config(read_watch_file(config), host=host, port=port, replay=replay, stop=stop)


def serve_config(
    config: Config,
    *,
    host: str | None = None,
    port: int | None = None,
    replay: bool = False,
    stop: threading.Event | None = None,
    start: pd.Timestamp | None = None,
    pause_s: float = REPLAY_PAUSE_S,
) -> None:
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        import_extra(module, extra="live", purpose="serve")
    address = Serving.parse(
        host=host or config.serving.host, port=config.serving.port if port is None else port
    )
    token, stop = _token(config, address.host), stop or threading.Event()
    with (
        running.stopping_on_signals(stop),
        _listen(address) as listener,
        closing(open_watcher(config, replay=replay, is_shown=True)) as watcher,
        serving(watcher, listener, token),
    ):
        name = f"[{address.host}]" if ":" in address.host else address.host
        log.info("Open http://%s:%d/ and stop with Ctrl-C.", name, listener.getsockname()[1])
        if replay:
            running.replay(watcher, stop, pause_s=pause_s, start=start)
            watcher.show_newest()
            while not stop.wait(1):
                pass
        else:
            running.keep_watching(watcher, stop)


@contextmanager
def serving(watcher: Watcher, listener: socket.socket, token: str | None) -> Iterator[None]:
    """The server takes the second thread, so that Ctrl-C and a watcher's failure reach the first."""
    import uvicorn

    from rainahead.live.app import make_app

    server = uvicorn.Server(
        uvicorn.Config(
            make_app(watcher, token=token),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
    )
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _token(config: Config, host: str) -> str | None:
    own = config.serving.token
    token = (own.get_secret_value() if own else os.environ.get(TOKEN_VARIABLE)) or None
    if (token is None and not is_loopback(host)) or (token and len(token) < SHORTEST_TOKEN):
        raise RainaheadError(
            f"Serving on {host} needs a token of at least {SHORTEST_TOKEN} characters. "
            f"Put one in the environment variable {TOKEN_VARIABLE}."
        )
    return token


def _listen(address: Serving) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family, backlog=512)
    except OSError as error:
        raise RainaheadError(
            f"Cannot listen on {address.host}:{address.port}: {error.strerror}. Choose another host or port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
