"""Points as users give them, and the cell of a grid that holds one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from rainahead.data.geometry import cells_of, geographic_bounds, projection_of
from rainahead.data.observations import kind_of
from rainahead.runtime.errors import RainaheadError

Point = str | Sequence[float]
Points = Point | Sequence[Point]
_DEGREES = r"\s*([+-]?\d+(?:\.\d*)?)\s*°?\s*([{}]?)\s*"
_POINT = re.compile(rf"[(\[]?{_DEGREES.format('NS')}[,; ]{_DEGREES.format('EW')}[)\]]?", re.IGNORECASE)


def parse_point(point: Point) -> tuple[float, float]:
    """Latitude and longitude, from a pair of numbers or text like `47.4,8.5` or `33.9S 151.2E`."""
    try:
        latitude, longitude = _signed_degrees(point) if isinstance(point, str) else map(float, point)
    except (TypeError, ValueError):
        latitude = longitude = np.nan
    if not (-90 <= latitude <= 90 and -180 <= longitude <= 360):
        raise RainaheadError(
            f"Cannot read point {point!r}. Give latitude, then longitude, in degrees, like 47.37,8.54."
        )
    return latitude, longitude - 360 if longitude > 180 else longitude


def format_point(latitude: float, longitude: float) -> str:
    return f"{abs(latitude):.10g} {'NS'[latitude < 0]}, {abs(longitude):.10g} {'EW'[longitude < 0]}"


def parse_points(points: Points) -> list[tuple[float, float]]:
    """One point or several, each once."""
    is_one = isinstance(points, str) or not np.iterable(points) or all(map(_is_number, points))
    listed: Any = [points] if is_one else points
    return list(dict.fromkeys(map(parse_point, listed)))


def cell_at(grid: xr.Dataset, point: Point) -> tuple[int, int]:
    """The row and the column of the cell that holds a point. One that lies outside the grid is refused."""
    latitude, longitude = parse_point(point)
    if kind_of(grid) != "grid":
        raise RainaheadError("point picks a cell of a grid, and this forecast is for stations. Leave it out.")
    if (bounds := geographic_bounds(grid)) is None:
        raise RainaheadError(
            "The grid does not say where it lies, so no point can be found on it. "
            "Give data with a projection, or with axes in degrees."
        )
    (row,), (column,), (is_inside,) = cells_of(grid, [latitude], [longitude])
    if not is_inside:
        west, south, east, north = (round(bound, 2) for bound in bounds)
        raise RainaheadError(
            f"The point {format_point(latitude, longitude)} is outside the grid, which lies between "
            f"{format_point(south, west)} and {format_point(north, east)}. Give the latitude first."
        )
    return int(row), int(column)


def name_of_cell(grid: xr.Dataset, row: int, column: int, *, decimals: int) -> str | None:
    """The latitude and longitude of a cell's centre, as text; None if the grid's place is unknown."""
    import pyproj

    if (projection := projection_of(grid)) is None:
        return None
    to_degrees = pyproj.Transformer.from_crs(projection, 4326, always_xy=True)
    longitude, latitude = to_degrees.transform(float(grid["x"].values[column]), float(grid["y"].values[row]))
    return format_point(round(latitude, decimals), round(longitude, decimals))


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _signed_degrees(text: str) -> tuple[float, float]:
    if not (match := _POINT.fullmatch(text.strip())):
        raise ValueError(text)
    latitude, longitude = (
        -abs(float(number)) if side.upper() in ("S", "W") else float(number)
        for number, side in (match.group(1, 2), match.group(3, 4))
    )
    return latitude, longitude
