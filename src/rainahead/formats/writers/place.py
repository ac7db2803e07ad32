"""Places in a forecast: the cell that holds a point, and the axes as other tools want them."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from rainahead.data.geometry import geographic_bounds, is_geographic, projection_of
from rainahead.data.observations import kind_of
from rainahead.runtime.errors import RainaheadError

Point = str | Sequence[float]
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
    return f"{abs(latitude):g} {'NS'[latitude < 0]}, {abs(longitude):g} {'EW'[longitude < 0]}"


def continuous_x(grid: xr.Dataset) -> np.ndarray:
    """The x axis without the jump that longitudes make at the date line."""
    x = grid["x"].values.astype(np.float64)
    return np.unwrap(x, period=360) if is_geographic(grid) else x


def cell_edges(grid: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Along x and along y. An axis of one cell takes the other's cell size."""
    axes = continuous_x(grid), grid["y"].values.astype(np.float64)
    size = next((abs(axis[1] - axis[0]) for axis in axes if len(axis) > 1), 1.0)
    return _edges(axes[0], size), _edges(axes[1], -size)


def is_even(edges: np.ndarray) -> bool:
    """Whether the cells have one size, but for rounding."""
    even = np.linspace(edges[0], edges[-1], len(edges))
    return bool(np.abs(edges - even).max() <= 0.05 * abs(even[1] - even[0]))


def position_of(grid: xr.Dataset, point: Point) -> tuple[float, float]:
    """The point's x and y on the grid. One that lies outside is refused."""
    latitude, longitude = parse_point(point)
    if kind_of(grid) != "grid":
        raise RainaheadError("point picks a cell of a grid, and this forecast is for stations. Leave it out.")
    projection, bounds = projection_of(grid), geographic_bounds(grid)
    if projection is None or bounds is None:
        raise RainaheadError(
            "The grid does not say where it lies, so no point can be found on it. "
            "Give data with a projection, or with axes in degrees."
        )
    import pyproj

    x, y = pyproj.Transformer.from_crs(4326, projection, always_xy=True).transform(longitude, latitude)
    x_edges, y_edges = cell_edges(grid)
    if is_geographic(grid):
        x = x_edges.min() + (x - x_edges.min()) % 360
    if not (x_edges.min() <= x <= x_edges.max() and y_edges.min() <= y <= y_edges.max()):
        west, south, east, north = (round(bound, 2) for bound in bounds)
        raise RainaheadError(
            f"The point {format_point(latitude, longitude)} is outside the grid, which lies between "
            f"{format_point(south, west)} and {format_point(north, east)}. Give the latitude first."
        )
    return x, y


def cells_of(
    grid: xr.Dataset, latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and the column of each place on a grid with a projection, and whether it lies inside."""
    import pyproj

    x, y = pyproj.Transformer.from_crs(4326, projection_of(grid), always_xy=True).transform(
        longitude.tolist(), latitude.tolist()
    )
    x_edges, y_edges = cell_edges(grid)
    if is_geographic(grid):
        x = x_edges[0] + (x - x_edges[0]) % 360
    rows, columns = np.digitize(y, y_edges) - 1, np.digitize(x, x_edges) - 1
    return (
        rows,
        columns,
        (rows >= 0) & (rows < grid.sizes["y"]) & (columns >= 0) & (columns < grid.sizes["x"]),
    )


def at_point(forecast: xr.Dataset, point: Point) -> xr.Dataset:
    """The cell that holds the point, as the forecast of one station."""
    x, y = position_of(forecast, point)
    latitude, longitude = parse_point(point)
    cell = forecast.isel(
        x=int(np.abs(continuous_x(forecast) - x).argmin()), y=int(np.abs(forecast["y"].values - y).argmin())
    )
    station = cell.drop_vars(["x", "y", "crs"], errors="ignore").expand_dims("station", axis=-1).copy()
    for variable in station.variables.values():
        variable.attrs.pop("grid_mapping", None)
    return station.assign_coords(
        station=[format_point(latitude, longitude)],
        latitude=("station", [latitude]),
        longitude=("station", [longitude]),
    )


def _signed_degrees(text: str) -> tuple[float, float]:
    if not (match := _POINT.fullmatch(text.strip())):
        raise ValueError(text)
    latitude, longitude = (
        -abs(float(number)) if side.upper() in ("S", "W") else float(number)
        for number, side in (match.group(1, 2), match.group(3, 4))
    )
    return latitude, longitude


def _edges(centres: np.ndarray, lone_size: float) -> np.ndarray:
    halves = np.diff(centres) / 2 if len(centres) > 1 else np.array([lone_size / 2])
    return np.concatenate([centres[:1] - halves[0], centres[:-1] + halves, centres[-1:] + halves[-1]])
