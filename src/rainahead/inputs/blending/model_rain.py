"""A weather model's rain on the radar's blocks, as one series from the last hours into the coming ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.geometry import cell_edges, cell_size_km, continuous_x, is_geographic, projection_of
from rainahead.data.observations import interval_of
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR

REFERENCE_TIME = "forecast_reference_time"
# A model's heaviest cells are its least certain, and should not rule a mean over members or neighbours.
DAMPING = 0.7
# A model that takes in radar looks better in its first hours than it will when it is needed.
_SETTLED_AFTER = 3 * HOUR
_MINUTE = np.timedelta64(1, "m")


@dataclass(frozen=True)
class ModelRain:
    minutes: np.ndarray
    """Of each field: the middle of its interval, counted from the issue time."""
    fields: np.ndarray
    """(time, y, x): the members' mean of the rate to the power DAMPING; NaN where the model has none."""
    interval_minutes: float

    @classmethod
    def of(
        cls,
        runs: Sequence[xr.Dataset],
        onto: "Blocks",
        issue_time: np.datetime64,
        first: pd.Timedelta,
        last: pd.Timedelta,
    ) -> Self:
        """From `runs`, oldest first. The newest gives all that is to come, and earlier ones only the past."""
        newest, chosen = runs[-1], {}
        for run in reversed(runs):
            interval, settled = interval_of(run), run[REFERENCE_TIME].values + _SETTLED_AFTER
            for row, stamp in enumerate(run["time"].values):
                is_needed = first - interval <= stamp - issue_time <= last + 2 * interval
                is_open = stamp not in chosen or (stamp <= issue_time and not chosen[stamp][2])
                if is_needed and is_open and (run is newest or stamp <= issue_time):
                    chosen[stamp] = (run, row, stamp >= settled)
        places = {
            id(run): onto.within(run) for run, *_ in {id(own[0]): own for own in chosen.values()}.values()
        }
        middles = {stamp - interval_of(run) / 2: (run, row) for stamp, (run, row, _) in chosen.items()}
        times = sorted(middles)
        fields = [_on_blocks(run, row, places[id(run)], onto.km) for run, row in map(middles.get, times)]
        minutes = (np.array(times, "datetime64[ns]") - issue_time) / _MINUTE
        return cls(minutes, np.stack(fields), interval_of(newest) / _MINUTE)

    def at(self, minutes: float) -> np.ndarray:
        """Linear in time between neighbouring fields, and NaN outside every interval."""
        weights = (1 - np.abs(self.minutes - minutes) / self.interval_minutes).clip(0).astype(np.float32)
        if weights.max() < 0.5:
            return np.full(self.fields.shape[1:], np.nan, np.float32)
        return sum(weights[at] / weights.sum() * self.fields[at] for at in np.flatnonzero(weights))  # type: ignore[return-value]


@dataclass(frozen=True)
class Blocks:
    """Squares of the radar's cells, with a rim around them, from where the model's rain may be moved."""

    radar: xr.Dataset
    size: int
    km: float
    rim: int

    def within(self, run: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Each block's centre as a fractional column and row of the run's grid; NaN outside it."""
        x, y = np.meshgrid(*map(self._centres, cell_edges(self.radar)))
        own, theirs = projection_of(self.radar), projection_of(run)
        if (own is None) != (theirs is None):
            raise RainaheadError(
                f"The {'radar' if own is None else 'weather model'}'s files do not say where their grid "
                "lies, so the two cannot be laid over each other. Give files with a projection."
            )
        if own is not None:
            import pyproj

            x, y = pyproj.Transformer.from_crs(own, theirs, always_xy=True).transform(x, y)
        if is_geographic(run):
            x = x - 360 * np.round((x - continuous_x(run).mean()) / 360)
        x_edges, y_edges = cell_edges(run)
        columns, rows = (
            np.interp(values, edges, np.arange(len(edges)) - 0.5, left=np.nan, right=np.nan)
            for values, edges in ((x, x_edges), (-y, -y_edges))
        )
        if np.isnan(columns + rows).all():
            raise RainaheadError(
                "The weather model's grid does not reach the radar. Give a run for its region."
            )
        return columns.astype(np.float32), rows.astype(np.float32)

    def _centres(self, edges: np.ndarray) -> np.ndarray:
        cells = len(edges) - 1
        numbers = np.arange(-self.rim, math.ceil(cells / self.size) + self.rim) + 0.5
        return edges[0] + numbers * self.size * (edges[-1] - edges[0]) / cells


def _on_blocks(
    run: xr.Dataset, row: int, places: tuple[np.ndarray, np.ndarray], block_km: float
) -> np.ndarray:
    is_inside = ~np.isnan(places[0] + places[1])
    across, down = (
        slice(max(int(along[is_inside].min()) - 1, 0), int(along[is_inside].max()) + 3) for along in places
    )
    rain = run["rain"].variable.isel(time=row, y=down, x=across).values
    members = np.power(rain.reshape(-1, *rain.shape[-2:]).clip(0), np.float32(DAMPING))
    known = np.stack(
        [np.nansum(members, axis=0), np.sum(~np.isnan(members), axis=0)], axis=-1, dtype=np.float32
    )
    height, width = (max(round(block_km / side), 1) for side in cell_size_km(run))
    known = cv2.blur(known, (width | 1, height | 1))
    columns, rows = (
        np.nan_to_num(along - part.start) for along, part in zip(places, (across, down), strict=True)
    )
    sums = cv2.remap(known, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    is_known = is_inside & (sums[..., 1] > 0.5)
    return np.divide(sums[..., 0], sums[..., 1], out=np.full_like(columns, np.nan), where=is_known)
