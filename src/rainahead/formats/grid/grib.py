"""GRIB 1 and 2 on latitude and longitude: ERA5, ERA5-Land, MRMS and their like.

Messages are read one by one, so totals and instant values of one file come out side by side.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from rainahead.formats.grid.axes import Grid, make_grid
from rainahead.formats.grid.cf_time import MONTHLY
from rainahead.formats.grid.grib_messages import messages
from rainahead.formats.grid.layer import Layer, Packing
from rainahead.formats.input_file import InputFile
from rainahead.formats.limits import check_grid_size
from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.times import HOUR

_MISSING = 2.0**127
_MRMS_DISCIPLINE, _MRMS_RAIN_CATEGORY = 209, 6
_MRMS_REFLECTIVITY = Packing(missing=(-999.0, _MISSING), no_echo=(-99.0,))
# What tells one field from another, as plain numbers: ecCodes' names take far longer to look up.
_IDENTITY = {
    1: ("table2Version", "indicatorOfParameter", "indicatorOfTypeOfLevel", "level"),
    2: ("discipline", "parameterCategory", "parameterNumber", "typeOfFirstFixedSurface", "level"),
}


def grib_layers(file: InputFile) -> list[Layer]:
    codes = _eccodes()
    described: dict[tuple, Layer] = {}
    found: dict[tuple, list[tuple[str, int, int]]] = defaultdict(list)
    with file.opened(_open) as stream:
        for offset, data in messages(stream):
            with _decoded(codes, data) as message:
                key = _identity(codes, message, data[7])
                if key not in described:
                    described[key] = _describe(file, codes, message)
                day, clock = (codes.codes_get_long(message, f"validity{part}") for part in ("Date", "Time"))
                found[key].append((f"{day:08}T{clock:04}", offset, len(data)))
    layers = []
    for key, places in found.items():
        stamps, offsets, lengths = zip(*places, strict=True)
        times = pd.to_datetime(list(stamps), format="%Y%m%dT%H%M").as_unit("ns").values
        read = partial(_read, file, np.array([offsets, lengths]).T)
        layers.append(replace(described[key], times=times, read=read))
    return _named_apart(layers, list(found))


def _eccodes() -> Any:
    return import_extra("eccodes", extra="grib", purpose="Reading GRIB")


def _open(path: Path) -> IO[bytes]:
    return path.open("rb", buffering=0)


@contextmanager
def _decoded(codes: Any, data: bytes) -> Iterator[int]:
    message = codes.codes_new_from_message(data)
    try:
        yield message
    finally:
        codes.codes_release(message)


def _optional(codes: Any, message: int, key: str) -> str | None:
    return codes.codes_get_string(message, key) if codes.codes_is_defined(message, key) else None


def _identity(codes: Any, message: int, edition: int) -> tuple:
    field = tuple(codes.codes_get_long(message, key) for key in _IDENTITY[edition])
    grid = codes.codes_get_string(message, "md5GridSection")
    member, version = (_optional(codes, message, key) for key in ("perturbationNumber", "expver"))
    return field, member, version, grid, _span(codes, message)


def _span(codes: Any, message: int) -> pd.Timedelta | None:
    if codes.codes_get_string(message, "stepType") == "instant":
        return None
    if _optional(codes, message, "marsClass") == "l5":
        return HOUR
    if codes.codes_get_long(message, "edition") == 2:
        codes.codes_set(message, "stepUnits", "m")
    unit = pd.Timedelta(minutes=1) if codes.codes_get_long(message, "stepUnits") == 0 else HOUR
    start, end = (codes.codes_get_long(message, f"{edge}Step") for edge in ("start", "end"))
    return unit * (end - start) if end > start else None


def _describe(file: InputFile, codes: Any, message: int) -> Layer:
    text = partial(_optional, codes, message)
    if text("marsStream") in ("moda", "mnth", "edmo", "edmm", "wamo", "wamd"):
        raise RainaheadError(MONTHLY)
    name, units, packing = str(text("cfVarName")), text("units"), Packing(missing=(_MISSING,))
    if text("edition") == "2" and codes.codes_get_long(message, "discipline") == _MRMS_DISCIPLINE:
        name, units, interval = _mrms_product(file, codes, message)
        packing = _MRMS_REFLECTIVITY if units == "dBZ" else packing
    else:
        interval = _span(codes, message)
    return Layer(
        file.label,
        "GRIB",
        name,
        np.array([], "datetime64[ns]"),
        _grid(codes, message),
        partial(_read, file, np.empty((0, 2), int)),
        packing,
        None if units == "unknown" else units,
        interval=interval,
        stamps="end",
        # ERA5-Land's messages claim an hour, and hold the day so far.
        running_totals=text("marsClass") == "l5" and text("stepType") == "accum",
        preliminary=text("expver") == "0005",
    )


def _mrms_product(file: InputFile, codes: Any, message: int) -> tuple[str, str | None, pd.Timedelta | None]:
    """ecCodes knows none of them. The numbers tell the rate, and only the name tells the others."""
    category, number = (codes.codes_get_long(message, f"parameter{key}") for key in ("Category", "Number"))
    if (category, number) == (_MRMS_RAIN_CATEGORY, 1):
        return "PrecipRate", "mm/h", None
    product = re.match(r"(?:MRMS_)?(\w+?)_\d\d\.\d\d_", Path(file.name).name)
    name = product[1] if product else f"mrms_{category}_{number}"
    if total := re.search(r"QPE_(\d\d)([HM])", name):
        return name, "mm", pd.Timedelta(minutes=int(total[1]) * (60 if total[2] == "H" else 1))
    return name, "dBZ" if re.search(r"Reflectivity|SeamlessHSR$", name) else None, None


def _grid(codes: Any, message: int) -> Grid:
    if (kind := codes.codes_get_string(message, "gridType")) != "regular_ll":
        raise RainaheadError(f"its grid is {kind}. Ask for, or regrid to, regular latitudes and longitudes.")
    number = partial(codes.codes_get_long, message)
    rows, columns = number("Nj"), number("Ni")
    check_grid_size(rows, columns)
    if number("numberOfDataPoints") != rows * columns or number("numberOfValues") > rows * columns:
        raise ValueError("its values do not fill its grid")
    if number("jPointsAreConsecutive") or number("alternativeRowScanning"):
        raise RainaheadError(
            "its values are not stored row by row. Convert it first, as with grib_to_netcdf."
        )
    (north, south), (west, east) = (
        [codes.codes_get_double(message, f"{axis}Of{end}GridPointInDegrees") for end in ("First", "Last")]
        for axis in ("latitude", "longitude")
    )
    if (east < west) != bool(number("iScansNegatively")) and columns > 1:
        east += 360 if east < west else -360
    y, x = np.linspace(north, south, rows).round(5), np.linspace(west, east, columns).round(5)
    return make_grid(y, x, in_degrees=True)


def _named_apart(layers: list[Layer], keys: list[tuple]) -> list[Layer]:
    """Fields of one name at several levels, or of several members, are not one map."""
    variants = defaultdict(set)
    for layer, key in zip(layers, keys, strict=True):
        variants[layer.name].add(key[:2])
    several = {
        name: f"has {len(kinds)} levels or members" for name, kinds in variants.items() if len(kinds) > 1
    }
    return [replace(layer, refusal=several.get(layer.name)) for layer in layers]


def _read(file: InputFile, places: np.ndarray, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    codes, maps = _eccodes(), []
    with file.opened(_open) as stream:
        for offset, length in places[frames].tolist():
            stream.seek(offset)
            with _decoded(codes, stream.read(length)) as message:
                codes.codes_set_double(message, "missingValue", _MISSING)
                whole = codes.codes_get_double_array(message, "values")
                part = whole.reshape(-1, codes.codes_get_long(message, "Ni"))[rows, columns]
                maps.append(part if part.size == whole.size else part.copy())
    if len(places) == 1:
        file.release()
    return maps[0][None] if len(maps) == 1 else np.stack(maps)
