"""ERA5 from the Copernicus Climate Data Store, through its own client."""

import logging
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from rich.filesize import decimal

from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.outputs import OutputKind, whole_files
from rainahead.runtime.progress import progress
from rainahead.sources.downloads import is_whole_zip, make_room
from rainahead.sources.era5 import Era5Folder, days_within
from rainahead.sources.options import Era5Options, now
from rainahead.sources.web import TIMEOUT_S, TransientError, Web, raise_if_transient

log = logging.getLogger(__name__)
Result = TypeVar("Result")

DATASET = "reanalysis-era5-single-levels"
FIRST_POLL_S = 1.0
LONGEST_QUEUE_S = 24 * 3600
_FIRST_DAY = pd.Timestamp("1940-01-01")
# The newest days come in part, and a file must hold the whole of the days in its name.
_DELAY = pd.Timedelta(days=7)
_KEY_HELP = (
    "Put the `url:` and `key:` lines from https://cds.climate.copernicus.eu/how-to-api into ~/.cdsapirc, "
    "or set CDSAPI_URL and CDSAPI_KEY. Without an account, use --via arco."
)
# Only days that no file holds are asked for, so nothing is ever to be replaced.
_DOWNLOAD = OutputKind("a download", lambda path: False)


class _TooLargeError(RainaheadError):
    pass


def fetch_cds(folder: Path, options: Era5Options) -> list[Path]:
    held = Era5Folder(folder, options)
    days = days_within(options, _FIRST_DAY, now().floor("D") - _DELAY)
    missing = held.missing(days)
    size = held.unpacked_bytes(len(missing))
    log.info("CDS: %d of %d days to download, %s unpacked.", len(missing), len(days), decimal(size))
    if options.dry_run:
        return []
    if not missing.empty:
        make_room(folder, size // 4)  # it arrives packed, and mostly dry rain packs well
        with Web("CDS", tries=options.tries) as web:
            _fetch_days(_Store(web), held, missing)
    return held.files(days)


def _fetch_days(store: "_Store", held: Era5Folder, missing: pd.DatetimeIndex) -> None:
    done, most = 0, 31
    with progress("CDS") as report:
        while done < len(missing):
            days = _first_run(missing[done : done + most])
            try:
                store.retrieve(held, days, partial(report, done / len(missing)))
            except _TooLargeError:
                if len(days) == 1:
                    raise
                most = (len(days) + 1) // 2
                log.info("CDS finds %d days too many at once. Asking for %d.", len(days), most)
            else:
                done += len(days)


def _first_run(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The first days, as far as they follow each other within one month."""
    follows = (days == pd.date_range(days[0], periods=len(days))) & (days.month == days[0].month)
    return days[np.logical_and.accumulate(follows)]


def _request(options: Era5Options, days: pd.DatetimeIndex) -> dict[str, Any]:
    return {
        "product_type": ["reanalysis"],
        "variable": list(options.variables),
        "year": [f"{days[0]:%Y}"],
        "month": [f"{days[0]:%m}"],
        "day": [f"{day:%d}" for day in days],
        "time": [f"{hour:02}:00" for hour in range(24)],
        "area": list(options.box),
        "data_format": "netcdf",
        "download_format": "unarchived",
    }


def _is_whole(path: Path) -> bool:
    """Rain together with other variables comes as a ZIP, whatever was asked for."""
    if zipfile.is_zipfile(path):
        return is_whole_zip(path)
    import netCDF4

    try:
        with netCDF4.Dataset(path) as file:
            return bool(file.variables)
    except OSError:
        return False


class _Store:
    """The client, with our retries in place of its 500, and with the key kept out of every message."""

    def __init__(self, web: Web) -> None:
        cdsapi = import_extra("cdsapi", extra="fetch", purpose="Downloading from the CDS")
        try:
            url, key, verify = cdsapi.api.get_url_key_verify(None, None, None)
        except Exception:  # the client raises nothing more specific
            raise RainaheadError(f"No CDS key was found. {_KEY_HELP}") from None
        self._web, self._key = web, key.strip().strip("\"'")
        if not self._key or ":" in self._key or not (self._key.isascii() and self._key.isprintable()):
            raise RainaheadError(f"The CDS key is empty, damaged or of the retired UID:KEY kind. {_KEY_HELP}")
        quiet = dict.fromkeys(("info_callback", "debug_callback"), lambda *said, **details: None)
        with warnings.catch_warnings(action="ignore"):  # a fault here comes again with the first request
            self._client = cdsapi.Client(
                url=url.strip().strip("\"'").rstrip("/"),
                key=self._key,
                verify=verify,
                timeout=TIMEOUT_S,
                retry_max=1,
                quiet=True,
                delete=False,
                wait_until_complete=False,
                warning_callback=self._warn,
                error_callback=self._warn,
                **quiet,
            )

    def retrieve(self, held: Era5Folder, days: pd.DatetimeIndex, report: Callable[[str], None]) -> None:
        what = f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
        job = self._ask(what, lambda: self._client.retrieve(DATASET, _request(held.options, days)))
        began, wait_s = time.monotonic(), FIRST_POLL_S
        while not self._ask(what, lambda: job.results_ready):
            if time.monotonic() - began > LONGEST_QUEUE_S:
                raise RainaheadError(f"CDS has kept {what} in its queue for a day. Try later, or --via arco.")
            report(f"{what}: {job.last_status}")
            time.sleep(wait_s)
            wait_s = min(1.5 * wait_s, 60)
        url, size = self._ask(what, lambda: _result_of(job))
        with whole_files(held.path, _DOWNLOAD) as staging:
            path = staging / held.file_for(days, ".nc").name
            self._web.download(
                url, path, size=size, is_whole=_is_whole, report=lambda had: report(f"{what}: {decimal(had)}")
            )
            if zipfile.is_zipfile(path):
                path.rename(path.with_suffix(".zip"))
        log.info("CDS: got %s, %s.", what, decimal(size))

    def _ask(self, what: str, question: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            with self._in_our_words(what):
                return question()

        return self._web.retrying(what, attempt)

    @contextmanager
    def _in_our_words(self, what: str) -> Iterator[None]:
        import requests
        from ecmwf.datastores.processing import LinkError, ProcessingFailedError

        try:
            yield
        except requests.HTTPError as error:
            assert error.response is not None
            raise_if_transient(error.response.status_code, error.response.headers)
            raise self._refusal(what, error, error.response.status_code) from None
        except ProcessingFailedError as error:
            raise self._refusal(what, error, None) from None
        except (
            requests.ConnectionError,
            requests.Timeout,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            raise TransientError(f"the connection failed ({type(error).__name__})") from None
        except (requests.JSONDecodeError, LinkError, KeyError, AssertionError):
            raise TransientError("the reply was empty or not understood") from None
        except requests.RequestException as error:
            raise self._refusal(what, error, None) from None

    def _refusal(self, what: str, error: Exception, status: int | None) -> RainaheadError:
        said = self._without_key(error)
        refused = f"CDS refused {what}: {said.rstrip('.')}."
        if "cost limits" in said.lower() or "too large" in said.lower():
            return _TooLargeError(f"{refused} Ask for fewer variables or a smaller box.")
        if "licence" in said.lower():
            return RainaheadError(
                f"{refused} Log in on the CDS website, and accept the licence of {DATASET}."
            )
        if status in (401, 403, 404):
            return RainaheadError(f"{refused} Check the address and the key. {_KEY_HELP}")
        return RainaheadError(f"{refused} Run the same command later, or use --via arco.")

    def _warn(self, message: object, *arguments: object, **details: object) -> None:
        log.warning("CDS says: %s", self._without_key(message))

    def _without_key(self, said: object) -> str:
        return " ".join(str(said).replace(self._key, "***").split())


def _result_of(job: Any) -> tuple[str, int]:
    results = job.get_results()
    return results.location, results.content_length
