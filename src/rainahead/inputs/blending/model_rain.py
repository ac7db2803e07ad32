"""A weather model's rain on the radar's blocks, as one series from the last hours into the coming ones."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.geometry import cell_edges, cell_size_km, continuous_x, is_geographic, projection_of
from rainahead.data.observations import REFERENCE_TIME, interval_of, step_of
from rainahead.inputs.blending.runs import Members
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR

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
    """(time, y, x): the members' mean of the rate to a power below 1; NaN where the model has none."""
    step_minutes: float

    @classmethod
    def of(
        cls,
        runs: Sequence[Members],
        onto: "Blocks",
        issue_time: np.datetime64,
        first: pd.Timedelta,
        last: pd.Timedelta,
        held: dict[Hashable, np.ndarray],
    ) -> Self:
        """From `runs`, oldest first. The newest gives all that is to come, and earlier ones only the past.

        `held` keeps the fields from one call to the next.
        """
        chosen: dict[np.datetime64, int] = {}
        for number, (run, *_) in enumerate(runs):
            stamps, step = run["time"].values, step_of(run)
            is_needed = (stamps >= issue_time + first - step) & (stamps <= issue_time + last + 2 * step)
            for stamp in stamps[is_needed]:
                if stamp > issue_time:
                    is_taken = number == len(runs) - 1
                else:
                    is_taken = stamp not in chosen or stamp >= run[REFERENCE_TIME].values + _SETTLED_AFTER
                chosen |= {stamp: number} if is_taken else {}
        if not chosen:
            raise RainaheadError("The run has no step within the lead. Give one that covers it.")
        earlier, places = dict(held), cache(lambda number: onto.within(runs[number][0]))
        held.clear()
        for stamp, number in chosen.items():
            members = runs[number]
            present = sum(stamp in member["time"].values for member in members)
            key = (members[0][REFERENCE_TIME].item(), stamp, present, onto.key)
            held[key] = (
                earlier[key] if key in earlier else _on_blocks(members, stamp, places(number), onto.km)
            )
        middles = [stamp - interval_of(runs[number][0]) / 2 for stamp, number in chosen.items()]
        minutes = (np.array(middles, "datetime64[ns]") - issue_time) / _MINUTE
        return cls(minutes, np.stack(list(held.values())), step_of(runs[-1][0]) / _MINUTE)

    def at(self, minutes: float) -> np.ndarray:
        """Linear in time between neighbouring fields, and NaN outside every interval."""
        weights = (1 - np.abs(self.minutes - minutes) / self.step_minutes).clip(0).astype(np.float32)
        if weights.max() < 0.5:
            return np.full(self.fields.shape[1:], np.nan, np.float32)
        near = np.flatnonzero(weights)
        return np.tensordot(weights[near] / weights.sum(), self.fields[near], 1)


@dataclass(frozen=True)
class Blocks:
    """Squares of the radar's cells, with a rim around them, from where the model's rain may be moved."""

    radar: xr.Dataset
    size: int
    km: float
    rim: int

    @property
    def key(self) -> Hashable:
        return tuple(self.radar[axis].values.tobytes() for axis in "yx")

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
    run: Members, stamp: np.datetime64, places: tuple[np.ndarray, np.ndarray], block_km: float
) -> np.ndarray:
    is_inside = ~np.isnan(places[0] + places[1])
    across, down = (
        slice(max(int(along[is_inside].min()) - 1, 0), int(along[is_inside].max()) + 3) for along in places
    )
    rain = [
        member["rain"].variable[row, down, across].values
        for member in run
        for row in np.flatnonzero(member["time"].values == stamp)
    ]
    members = np.power(np.stack(rain).clip(0), np.float32(DAMPING))
    known = np.stack(
        [np.nansum(members, axis=0), np.sum(~np.isnan(members), axis=0)], axis=-1, dtype=np.float32
    )
    height, width = (max(round(block_km / side), 1) for side in cell_size_km(run[0]))
    blurred = cv2.blur(known, (width | 1, height | 1))
    columns, rows = (
        np.nan_to_num(along - part.start) for along, part in zip(places, (across, down), strict=True)
    )
    sums = cv2.remap(blurred, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    is_known = is_inside & (sums[..., 1] > 0.5)
    return np.divide(sums[..., 0], sums[..., 1], out=np.full_like(columns, np.nan), where=is_known)
