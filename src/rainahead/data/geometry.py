"""Where a grid lies and how large its cells are."""

import math
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from rainahead.runtime.errors import RainaheadError

if TYPE_CHECKING:
    import pyproj

KM_PER_DEGREE = 111.2


def is_geographic(grid: xr.Dataset) -> bool:
    """Whether x and y are degrees. Readers mark them so with their units."""
    return str(grid["x"].attrs.get("units", "")).startswith("degree")


def cell_size_km(grid: xr.Dataset) -> tuple[float, float]:
    """Cell height and width, at the middle latitude. An axis of one cell takes the other's size."""
    spacings = [np.abs(np.diff(grid[axis].values.astype(np.float64))) for axis in ("y", "x")]
    if is_geographic(grid):  # the one jump at the date line is not a spacing
        spacings[1] = np.minimum(spacings[1], 360 - spacings[1])
    known = [float(np.median(spacing)) for spacing in spacings if spacing.size] or [np.nan]
    height, width = known[0], known[-1]
    if not is_geographic(grid):
        return height / 1000, width / 1000
    narrowing = float(np.cos(np.radians(grid["y"].values.mean())))
    return height * KM_PER_DEGREE, width * KM_PER_DEGREE * narrowing


def mean_side_km(cell_km: tuple[float, float]) -> float:
    """The side of a square with the cell's area."""
    return math.sqrt(math.prod(cell_km))


def projection_of(grid: xr.Dataset) -> "pyproj.CRS | None":
    """The coordinate system, from the scalar coordinate `crs`; None when the place is unknown."""
    import pyproj

    if "crs" in grid.coords:
        try:
            return pyproj.CRS.from_cf(grid["crs"].attrs)
        except (pyproj.exceptions.CRSError, KeyError) as error:
            raise RainaheadError(f"The grid's projection cannot be understood: {error}") from error
    return pyproj.CRS.from_epsg(4326) if is_geographic(grid) else None


def geographic_bounds(grid: xr.Dataset) -> tuple[float, float, float, float] | None:
    """West, south, east and north in degrees; None when the place is unknown."""
    x, y = grid["x"].values, grid["y"].values
    if is_geographic(grid):
        return float(x.min()), float(y.min()), float(x.max()), float(y.max())
    if (projection := projection_of(grid)) is None:
        return None
    import pyproj

    to_degrees = pyproj.Transformer.from_crs(projection, 4326, always_xy=True)
    west, south, east, north = to_degrees.transform_bounds(x.min(), y.min(), x.max(), y.max())
    return (west, south, east, north) if west <= east else (-180.0, south, 180.0, north)
