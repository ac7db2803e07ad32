"""DWD's RADOLAN composites, through wradlib."""

import re
from functools import lru_cache, partial
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd

from rainahead.formats.grid.axes import Grid, make_grid
from rainahead.formats.grid.layer import Layer, Packing, one_time
from rainahead.formats.grid.projections import parse_projection
from rainahead.formats.input_file import InputFile, NoRainError, errors_naming, forecast_frames
from rainahead.runtime.errors import RainaheadError, import_extra

# The product, the day and time, 10000 for a composite, the month and year.
_START = re.compile(rb"[A-Z%][A-Z\d]\d{6}10000\d{4}BY")
_AMOUNTS = (
    *("RB", "RH", "RL", "RQ", "RS", "RU", "RV", "RW", "RY", "RZ", "YW"),
    *("EB", "EH", "EW", "EY", "EZ", "SF", "SH", "SQ", "W1", "W2", "W3", "W4"),
)
_IN_ONE_BYTE, _REFLECTIVITIES = ("RX", "WX", "EX"), ("RX", "WX", "EX", "WN")
_DBZ = Packing(0.5, -32.5)
_FIRST_VERSION_ON_WGS84 = 5
ON_SPHERE = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +R=6370040"
_ON_WGS84 = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +ellps=WGS84"


def is_radolan(head: bytes) -> bool:
    return bool(_START.match(head))


def radolan_layers(file: InputFile, head: bytes) -> list[Layer]:
    text, end, _ = head.partition(b"\x03")
    if not end:
        raise EOFError("its header has no end")
    header = _wradlib().io.parse_dwd_composite_header(text.decode("ascii"))
    product, shape = header["producttype"], (header["nrow"], header["ncol"])
    if product not in (*_AMOUNTS, *_REFLECTIVITIES):
        raise NoRainError(f"{file.label}: DWD's product {product} holds no rain. Give RY, RW, RV or WN.")
    if header.get("predictiontime", 0) > 0:
        raise forecast_frames(file)
    size = shape[0] * shape[1] * (1 if product in _IN_ONE_BYTE else 2)
    if header["datasize"] != size or file.path.stat().st_size <= len(text) + size:
        raise EOFError("its values do not fill its grid")
    is_amount = product in _AMOUNTS
    if is_amount and not (header["intervalseconds"] > 0 and 0 < header["precision"] <= 1):
        raise ValueError("its interval or precision is impossible")
    grid = _grid(*shape, header.get("formatversion", 0) >= _FIRST_VERSION_ON_WGS84)
    file.release()
    return [
        Layer(
            file.label,
            "RADOLAN",
            product,
            one_time(header["datetime"]),
            grid,
            partial(_read, file),
            Packing() if is_amount else _DBZ,
            "mm" if is_amount else "dBZ",
            "precipitation_amount" if is_amount else None,
            interval=pd.Timedelta(seconds=header["intervalseconds"]) if is_amount else None,
            stamps="end",
        )
    ]


def _wradlib() -> Any:
    return import_extra("wradlib", extra="radar", purpose="DWD's RADOLAN format")


@lru_cache(maxsize=8)
def _grid(rows: int, columns: int, is_on_wgs84: bool) -> Grid:
    import pyproj

    text = _ON_WGS84 if is_on_wgs84 else ON_SPHERE
    try:
        x, y = _wradlib().georef.get_radolan_coordinates(rows, columns, crs=pyproj.CRS(text), mode="center")
    except ValueError:
        raise RainaheadError(f"{rows} x {columns} is none of DWD's grids. Download it again.") from None
    return make_grid(y[:rows], x[:columns], **parse_projection(text).place)


def _read(file: InputFile, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    with errors_naming(file.label), file.path.open("rb") as stream, catch_warnings(action="ignore"):
        values, header = _wradlib().io.read_radolan_composite(stream, missing=0)
    file.release()
    values = values.astype(np.float32)
    for mask in ("nodatamask", "cluttermask"):
        values.flat[header[mask]] = np.nan
    return values[None, rows, columns]
