"""Clutter removal as a step from a grid to a grid. An archive on disk stays there."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from rainahead.data.observations import Observations, kind_of
from rainahead.data.windows import as_run
from rainahead.formats.grid.series import lazy_variable
from rainahead.physics.clutter import without_clutter

# A patch is judged by the rain around it, so a part of a frame is read with so many cells to spare.
_MARGIN_CELLS = 16


def with_clutter_removed(record: Observations) -> Observations:
    """Each frame of rain is cleaned when it is used, and by itself alone. Stations stay as they are."""
    if kind_of(record) != "grid" or "rain" not in record:
        return record
    rain = record.variables["rain"]
    return record.assign(rain=lazy_variable(_CleanRain(rain), rain.shape, dict(rain.attrs)))


def clutter_notes(record: Observations) -> list[str]:
    """What `with_clutter_removed` changes in these frames. It loads them all."""
    rain = record["rain"].values
    cleaned = without_clutter(rain)
    if cleaned is rain or not (count := np.count_nonzero((cleaned < rain).any(axis=0))):
        return []
    return [f"Removed clutter from {count:,} of the cells."]


@dataclass(frozen=True)
class _CleanRain:
    rain: xr.Variable

    def __call__(self, positions: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        top, left = (max(int(cells.min()) - _MARGIN_CELLS, 0) for cells in (rows, columns))
        bottom, right = (int(cells.max()) + 1 + _MARGIN_CELLS for cells in (rows, columns))
        frames = without_clutter(self.rain[as_run(positions), top:bottom, left:right].values)
        return frames[:, as_run(rows - top)][:, :, as_run(columns - left)]
