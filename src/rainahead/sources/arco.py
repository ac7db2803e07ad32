"""ERA5 from Google's ARCO copy, which needs no account. Each day becomes a file as the CDS would write it."""

import asyncio
import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from rich.filesize import decimal
from zarr.storage import MemoryStore

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import whole_output
from rainahead.runtime.progress import progress
from rainahead.sources.downloads import make_room
from rainahead.sources.era5 import Era5Folder, days_within
from rainahead.sources.options import ERA5_SHORT_NAMES, Era5Options
from rainahead.sources.web import TransientError, Web, address_of

log = logging.getLogger(__name__)


class _WebStore(MemoryStore):
    """Zarr over our own client, so that each chunk gets its retries."""

    def __init__(self, web: Web) -> None:
        super().__init__(read_only=True)
        self._web, self._address = web, address_of("RAINAHEAD_ARCO_URL")

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        body = await asyncio.to_thread(self._web.read, f"{self._address}/{key}", key)
        return None if body is None else prototype.buffer.from_bytes(body)


def fetch_arco(folder: Path, options: Era5Options) -> list[Path]:
    held = Era5Folder(folder, options)
    with Web("ARCO", tries=options.tries) as web:
        archive = web.retrying("the archive's description", lambda: _Archive(web, options))
        days = days_within(options, archive.first, archive.last)
        missing = held.missing(days)
        kept = held.unpacked_bytes(len(missing))
        log.info(
            "ARCO: %d of %d days to download. Each hour comes for the whole globe: %s unpacked, to keep %s.",
            *(len(missing), len(days), decimal(archive.bytes_per_day * len(missing)), decimal(kept)),
        )
        if options.dry_run:
            return []
        make_room(folder, kept // 4)
        with progress("ARCO") as report:
            for done, day in enumerate(missing):
                report(done / len(missing), f"{day:%Y-%m-%d}")
                _keep(archive.read(day), held.file_for(pd.DatetimeIndex([day]), ".nc"))
    if not (files := held.files(days)):
        raise RainaheadError("ARCO has no values for these days. Choose others, or use --via cds.")
    return files


def _keep(day: xr.Dataset, path: Path) -> None:
    date = f"{day.indexes['valid_time'][0]:%Y-%m-%d}"
    absent = {name: int(values.isnull().all(["latitude", "longitude"]).sum()) for name, values in day.items()}
    if 24 in absent.values():
        log.warning("ARCO has no values for %s. The day is left out, and asked for again next time.", date)
        return
    if any(absent.values()):
        log.warning("ARCO lacks %d hours of %s. They are kept as not seen.", max(absent.values()), date)
    with whole_output(path) as temporary:
        day.to_netcdf(
            temporary, engine="netcdf4", encoding={name: {"zlib": True, "complevel": 1} for name in day}
        )


class _Archive:
    def __init__(self, web: Web, options: Era5Options) -> None:
        self._web = web
        try:
            group: Any = zarr.open_group(_WebStore(web), mode="r", zarr_format=2, use_consolidated=False)
            self._arrays = {name: group[name] for name in options.variables}
            latitude, longitude, time = group["latitude"][:], group["longitude"][:], group["time"]
            self.first = pd.Timestamp(group.attrs["valid_time_start"])
            self.last = pd.Timestamp(
                group.attrs.get("valid_time_stop_era5t") or group.attrs["valid_time_stop"]
            )
            unit, _, origin = time.attrs["units"].partition(" since ")
            self._times = pd.Timestamp(origin) + pd.to_timedelta(time[:], unit=unit)
        except (FileNotFoundError, KeyError) as error:
            raise RainaheadError(
                f"ARCO's archive is not at its address, or has changed ({error}). "
                "Check RAINAHEAD_ARCO_URL, or use --via cds."
            ) from None
        except (ValueError, RuntimeError) as error:
            raise TransientError(f"the reply was not understood ({error})") from None
        north, west, south, east = options.box
        self._rows = np.flatnonzero((south <= latitude) & (latitude <= north))
        eastward = (longitude - west) % 360
        self._columns = np.argsort(eastward)[: np.count_nonzero(eastward <= east - west)]
        self._place = {
            "latitude": ("latitude", latitude[self._rows], {"units": "degrees_north"}),
            "longitude": ("longitude", west + eastward[self._columns], {"units": "degrees_east"}),
        }
        self.bytes_per_day = 4 * 24 * len(latitude) * len(longitude) * len(self._arrays)

    def read(self, day: pd.Timestamp) -> xr.Dataset:
        hours = self._times.slice_indexer(day, day + pd.Timedelta(hours=23))
        variables = {}
        for name, array in self._arrays.items():
            values = self._web.retrying(f"{name} of {day:%Y-%m-%d}", partial(self._cut, array, hours))
            attrs = {key: array.attrs[key] for key in ("units", "long_name") if key in array.attrs}
            variables[ERA5_SHORT_NAMES[name]] = (("valid_time", "latitude", "longitude"), values, attrs)
        credit = {
            "institution": "European Centre for Medium-Range Weather Forecasts",
            "source": "ERA5, by ARCO",
        }
        return xr.Dataset(variables, {"valid_time": self._times[hours], **self._place}, credit)

    def _cut(self, array: Any, hours: slice) -> np.ndarray:
        # Where an array names no fill value, Zarr would give a chunk that is absent as zeros: dry.
        if array.fill_value is None or not np.isnan(array.fill_value):
            raise RainaheadError(
                "ARCO's archive has changed: it does not mark missing values. Use --via cds."
            )
        try:
            return array.oindex[hours, self._rows, self._columns]
        except (ValueError, RuntimeError):
            raise TransientError("a chunk is damaged") from None
