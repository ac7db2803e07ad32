"""Where a GRIB message's cells lie, from ecCodes' keys. cfgrib keeps the same keys as attributes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rainahead.formats.grid.axes import Grid, make_grid
from rainahead.formats.grid.projections import METRES_PER_DEGREE, parse_projection, project, rotated_pole
from rainahead.formats.limits import check_grid_size
from rainahead.runtime.errors import RainaheadError

_IN_DEGREES = ("regular_ll", "regular_gg", "rotated_ll")
# The keys of the cells' width and height, and the metres in their unit.
_CELLS: dict[str, tuple[str, str, float]] = {
    "lambert": ("DxInMetres", "DyInMetres", 1),
    "polar_stereographic": ("DxInMetres", "DyInMetres", 1),
    "mercator": ("DiInMetres", "DjInMetres", 1),
    "lambert_azimuthal_equal_area": (
        "xDirectionGridLengthInMillimetres",
        "yDirectionGridLengthInMillimetres",
        1e-3,
    ),
}


def grib_grid(keys: Mapping[str, Any]) -> Grid:
    if (kind := keys.get("gridType")) not in (*_IN_DEGREES, *_CELLS):
        raise RainaheadError(f"its grid is {kind}. Ask for, or regrid to, regular latitudes and longitudes.")
    rows, columns = int(keys["Nj"]), int(keys["Ni"])
    check_grid_size(rows, columns)
    if keys["numberOfDataPoints"] != rows * columns or keys["numberOfValues"] > rows * columns:
        raise ValueError("its values do not fill its grid")
    if keys.get("jPointsAreConsecutive") or keys.get("alternativeRowScanning"):
        raise RainaheadError("its values are not stored row by row. Convert it first, as with wgrib2 or CDO.")
    north, west = keys["latitudeOfFirstGridPointInDegrees"], keys["longitudeOfFirstGridPointInDegrees"]
    if kind in _CELLS:
        return _projected(keys, rows, columns, north, west)
    south, east = keys["latitudeOfLastGridPointInDegrees"], keys["longitudeOfLastGridPointInDegrees"]
    if (east < west) != bool(keys["iScansNegatively"]) and columns > 1:
        east += 360 if east < west else -360
    y, x = np.linspace(north, south, rows).round(5), np.linspace(west, east, columns).round(5)
    if kind != "rotated_ll":
        return make_grid(y, x, in_degrees=True)
    x -= 360 * np.round(x.mean() / 360)
    place = parse_projection(_rotated(keys)).place
    return make_grid(y * METRES_PER_DEGREE, x * METRES_PER_DEGREE, **place)


def cfgrib_projection(attrs: Mapping[str, Any]) -> str | None:
    """PROJ text of a variable that cfgrib opened. It drops the Earth's shape, which moves no cell here."""
    keys = {name.removeprefix("GRIB_"): value for name, value in attrs.items()}
    if keys.get("gridType") == "rotated_ll":
        return _rotated(keys)
    if keys.get("gridType") != "lambert":
        return None
    first, second, centre = (keys[f"{name}InDegrees"] for name in ("Latin1", "Latin2", "LoV"))
    return f"+proj=lcc +lat_1={first} +lat_2={second} +lat_0={first} +lon_0={centre} +R=6371229"


def _rotated(keys: Mapping[str, Any]) -> str:
    if keys.get("angleOfRotationInDegrees"):
        raise RainaheadError("its grid is turned about its pole. Regrid it first, as with CDO.")
    return rotated_pole(
        -keys["latitudeOfSouthernPoleInDegrees"], keys["longitudeOfSouthernPoleInDegrees"] + 180
    )


def _projected(keys: Mapping[str, Any], rows: int, columns: int, latitude: float, longitude: float) -> Grid:
    text, (across, up, metres) = keys["projString"], _CELLS[keys["gridType"]]
    if keys["gridType"] == "mercator":  # so that a grid across the date line stays whole
        text = text.replace("+lon_0=0 ", f"+lon_0={longitude} ")
    width, height = keys[across] * metres, keys[up] * metres
    first_x, first_y = project(text, longitude, latitude)
    x = first_x + np.arange(columns) * (-width if keys["iScansNegatively"] else width)
    y = first_y + np.arange(rows) * (height if keys["jScansPositively"] else -height)
    return make_grid(y, x, **parse_projection(text).place)
