"""Requests that are tried a bounded number of times, and downloads that are whole or absent."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from rainahead.runtime.errors import RainaheadError, import_extra

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)
Result = TypeVar("Result")

ADDRESSES = {
    "RAINAHEAD_ARCO_URL": (
        "https://storage.googleapis.com/gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
    ),
    "RAINAHEAD_MRMS_URL": "https://noaa-mrms-pds.s3.amazonaws.com",
    "RAINAHEAD_NGL_URL": "https://geodesy.unr.edu/gps_timeseries/IGS20/trop",
}
FIRST_WAIT_S = 2.0
LONGEST_WAIT_S = 120.0
TIMEOUT_S = 60.0
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


class TransientError(Exception):
    """A fault that another try may not meet."""

    def __init__(self, reason: str, *, wait_s: float = 0) -> None:
        super().__init__(reason)
        self.wait_s = wait_s


class GaveUpError(RainaheadError):
    """Every try met a fault that may yet pass."""


def address_of(setting: str) -> str:
    return (os.environ.get(setting) or ADDRESSES[setting]).strip().rstrip("/")


def raise_if_transient(status: int, headers: Mapping[str, str]) -> None:
    if status in _TRANSIENT_STATUSES:
        asked = headers.get("Retry-After", "")
        raise TransientError(f"the server answered {status}", wait_s=float(asked) if asked.isdecimal() else 0)


class Web:
    """One service. Threads may share it."""

    def __init__(self, service: str, *, tries: int) -> None:
        self._httpx = import_extra("httpx", extra="fetch", purpose="Downloading")
        self._client = self._httpx.Client(
            timeout=TIMEOUT_S,
            follow_redirects=True,
            headers={"User-Agent": "rainahead", "Accept-Encoding": "identity"},
        )
        self.service, self.tries = service, tries
        self.stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.stopped.set()
        self._client.close()

    def retrying(self, what: str, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` until it raises no TransientError, with doubling waits."""
        for number in range(1, self.tries + 1):
            try:
                return attempt()
            except TransientError as fault:
                reason = str(fault)
                wait_s = min(max(fault.wait_s, FIRST_WAIT_S * 2 ** (number - 1)), LONGEST_WAIT_S)
            if number == self.tries or self.stopped.is_set():
                break
            log.info("%s, %s: %s. Trying again in %.0f s.", self.service, what, reason, wait_s)
            if self.stopped.wait(wait_s):
                break
        tried = "1 try" if number == 1 else f"{number} tries"
        raise GaveUpError(
            f"Cannot get {what} from {self.service} in {tried}: {reason}. "
            "Run the same command later: it keeps what it has."
        )

    def read(self, url: str, what: str, parse: Callable[[bytes], Any] = bytes, **query: str) -> Any:
        """The parsed reply, or None if there is nothing at this address. `parse` may raise TransientError."""

        def attempt() -> Any:
            with self._request("GET", url, what, params=query or None) as reply:
                if reply.status_code == 404:
                    return None
                if not (body := reply.read()):
                    raise TransientError("the reply was empty")
                return parse(body)

        return self.retrying(what, attempt)

    def size(self, url: str, what: str) -> int | None:
        """In bytes; 0 if the server does not say, and None if there is nothing at this address."""

        def attempt() -> int | None:
            with self._request("HEAD", url, what) as reply:
                return None if reply.status_code == 404 else int(reply.headers.get("Content-Length", 0))

        return self.retrying(what, attempt)

    def download(
        self,
        url: str,
        path: Path,
        *,
        size: int,
        is_whole: Callable[[Path], bool],
        report: Callable[[int], None] = lambda received: None,
    ) -> None:
        """Fill `path`, going on from where a try was cut off. A `size` of 0 is not known."""
        path.touch()

        def attempt() -> None:
            had = path.stat().st_size
            asked = {"Range": f"bytes={had}-"} if 0 < had < size else {}
            with self._request("GET", url, path.name, headers=asked) as reply:
                if reply.status_code == 404:
                    raise RainaheadError(f"{self.service} no longer has {path.name}. Run the command again.")
                with path.open("ab" if reply.status_code == 206 else "wb") as file:
                    for block in reply.iter_bytes():
                        file.write(block)
                        report(file.tell())
                        if self.stopped.is_set():
                            raise TransientError("stopped")
            if (received := path.stat().st_size) < max(size, 1):
                raise TransientError(
                    f"{received} of {size} bytes came" if received else "the reply was empty"
                )
            if not is_whole(path):
                path.write_bytes(b"")
                raise TransientError("what came is damaged, or is not that kind of file")

        self.retrying(path.name, attempt)

    @contextmanager
    def _request(self, method: str, url: str, what: str, **request: Any) -> Iterator["httpx.Response"]:
        try:
            with self._client.stream(method, url, **request) as reply:
                raise_if_transient(reply.status_code, reply.headers)
                if not reply.is_success and reply.status_code != 404:
                    raise RainaheadError(
                        f"{self.service} refused {what} with {reply.status_code} {reply.reason_phrase}. "
                        f"Check that this network may reach {reply.url.host}."
                    )
                yield reply
        except (self._httpx.InvalidURL, self._httpx.UnsupportedProtocol) as error:
            raise RainaheadError(f"The address set for {self.service} is not valid: {error}") from None
        except self._httpx.RequestError as error:
            raise TransientError(str(error).rstrip(".") or type(error).__name__) from None
