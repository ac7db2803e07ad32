"""`bbox` says where a forecast is wanted. Its model also gets the rain around that box, which may blow in."""

import math

import numpy as np
import pandas as pd

from rainahead.data.footprint import Box
from rainahead.data.geometry import cell_size_km, is_geographic, mean_side_km
from rainahead.data.observations import Observations
from rainahead.data.windows import Selection, as_run
from rainahead.formats.grid.axes import Grid, cut_to_box
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR

Cells = dict[str, Selection]
"""Positions along y and x, for `isel`. Empty for all of them."""

_FASTEST_RAIN_KMH = 120
_MODEL_REACH_CELLS = 300
_FINEST_KM = 0.28  # the shipped model pools smaller cells, and so reaches over more of them
# Networks and optical flow work on blocks of cells. A cut between blocks leaves those as they were.
_BLOCK_CELLS = 64


def cells_in_box(grid: Observations, box: Box | None) -> Cells:
    """The cells that `read` keeps for this box."""
    if box is None:
        return {}
    rows, columns = _rows_and_columns(grid, box)
    return {"y": as_run(rows), "x": as_run(columns)}


def cells_around_box(grid: Observations, box: Box | None, lead: pd.Timedelta) -> Cells:
    """The cells that can change a forecast for the box within this lead."""
    if box is None:
        return {}
    travel = np.nan_to_num(_FASTEST_RAIN_KMH * (lead / HOUR) / np.array(cell_size_km(grid)))
    side = mean_side_km(cell_size_km(grid))
    pooled = math.ceil(_FINEST_KM / side - 1e-6) if side > 0 else 1
    down, across = pooled * _MODEL_REACH_CELLS + np.ceil(travel).astype(int)
    rows, columns = _rows_and_columns(grid, box)
    width = grid.sizes["x"]
    if columns[-1] >= columns[0]:
        return {"y": _widened(rows, down, pooled), "x": _widened(columns, across, pooled)}
    across = min(across, (width - len(columns)) // 2)  # the box lies across the edge of a global grid
    around = np.arange(columns[0] - across, width + columns[-1] + 1 + across) % width
    return {"y": _widened(rows, down, pooled), "x": around}


def _widened(cells: np.ndarray, margin: int, pooled: int) -> slice:
    first = max(int(cells[0]) - margin, 0)
    return slice(first - first % (pooled * _BLOCK_CELLS), int(cells[-1]) + 1 + margin)


def grid_of(record: Observations) -> Grid:
    """A record's axes as the readers compare and cut them."""
    y, x = record["y"].values, record["x"].values
    projection = dict(record["crs"].attrs) if "crs" in record.coords else None
    return Grid(y, x, np.arange(len(y)), np.arange(len(x)), is_geographic(record), projection)


def _rows_and_columns(grid: Observations, box: Box) -> tuple[np.ndarray, np.ndarray]:
    try:
        cut = cut_to_box(grid_of(grid), box)
    except RainaheadError as error:
        raise RainaheadError(f"The data: {error}") from None
    return cut.rows, cut.columns
