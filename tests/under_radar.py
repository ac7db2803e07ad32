"""Generated radar with a known place, and gauges under it."""

import numpy as np
import xarray as xr
from generated import grid_of

from rainahead.data.observations import make_observations


def placed(grid, degrees=0.02, **attrs):
    """Around 45 N, 7 E, where the generated stations are."""
    rows, columns = (np.arange(grid.sizes[axis]) - grid.sizes[axis] // 2 for axis in "yx")
    return grid.assign_coords(
        y=("y", 45 - degrees * rows, {"units": "degrees_north"}),
        x=("x", 7 + degrees * columns, {"units": "degrees_east"}),
    ).assign_attrs(attrs)


def showers(frames, size, step):
    """They move down by half a cell and right by one in each frame, and come by often."""
    time, y, x = np.ogrid[:frames, :size, :size]
    down, right = y - time / 2, x - time
    waves = np.sin(right / 3.1) + np.sin(down / 4.3) + np.sin((right + down) / 7.7)
    return placed(grid_of(2 * waves.clip(0), step=step))


def gauge_under(grid, cells=((12, 12),)):
    rows, columns = np.array(cells).T
    coords = {
        "time": grid["time"].values,
        "station": [f"G{number}" for number in range(len(cells))],
        "latitude": ("station", grid["y"].values[rows]),
        "longitude": ("station", grid["x"].values[columns]),
    }
    return make_observations(
        xr.Dataset({"rain": (("time", "station"), grid["rain"].values[:, rows, columns])}, coords)
    )
