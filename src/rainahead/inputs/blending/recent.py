"""A sample of the last day's radar: its climate, and the truth by which a weather model is judged."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rainahead.data.background import KNOTS_MMH, USUAL_FREQUENCY
from rainahead.data.geometry import cell_size_km, mean_side_km
from rainahead.data.observations import Observations, step_of
from rainahead.runtime.times import HOUR
from rainahead.scores.events import reaches

_BLOCK_KM = 5.0
_MOST_BLOCKS = 2**18
_SAMPLES_PER_SIDE = 2
# One day says little about the next: on held-out radar it earned a third of the weight at most.
# It says more about how heavy the rain is, where it falls.
_USUAL_HOURS = (48, 12)


@dataclass(frozen=True)
class RecentRain:
    minutes: np.ndarray
    """Of each frame: the middle of its interval, counted from the issue time."""
    hours_apart: float
    events: np.ndarray
    """(frame, block row, block column, knot): the share of the block that reached the knot."""
    seen: np.ndarray
    """(frame, block row, block column): the share that was seen."""
    block: int
    """Cells along each side of a block."""
    block_km: float

    @classmethod
    def of(cls, record: Observations, issue_time: np.datetime64, span: pd.Timedelta) -> Self:
        """About one frame an hour within `span` up to the issue time. Only those are loaded."""
        step, cell_km = step_of(record), mean_side_km(cell_size_km(record))
        spacing = max(HOUR // step, 1) * step
        wanted = issue_time - np.arange(max(span // spacing, 1))[::-1] * spacing.to_timedelta64()
        rows = np.flatnonzero(np.isin(record["time"].values, wanted))
        shape = record["rain"].shape[1:]
        block = max(round(_BLOCK_KM / cell_km), math.ceil(math.sqrt(math.prod(shape) / _MOST_BLOCKS)))
        blocks = [math.ceil(side / block) for side in shape]
        shares = np.empty((len(rows), *blocks, 1 + len(KNOTS_MMH)), np.float32)
        for own, row in zip(shares, rows, strict=True):
            own[:] = _block_shares(record["rain"].variable[row].values, block, blocks)
        minutes = (record["time"].values[rows] - issue_time - step / 2) / np.timedelta64(1, "m")
        return cls(
            minutes.astype(float), spacing / HOUR, shares[..., 1:], shares[..., 0], block, block * cell_km
        )

    def frequency(self) -> np.ndarray:
        """Of the knots, drawn towards the usual frequency the more, the less was seen."""
        seen = self.seen.sum(axis=(1, 2))
        hours = self.hours_apart * np.count_nonzero(seen)
        own = self.events.sum(axis=(0, 1, 2)) / max(seen.sum(), 1)
        extent, intensities = (
            (hours * own + usual * USUAL_FREQUENCY) / (hours + usual) for usual in _USUAL_HOURS
        )
        return (intensities * extent[0] / intensities[0]).astype(np.float32)


def _block_shares(frame: np.ndarray, block: int, blocks: list[int]) -> np.ndarray:
    """(block row, block column, [seen, *knots]), from a few cells of each block."""
    rows, columns = (
        ((np.arange(count * _SAMPLES_PER_SIDE) + 0.5) * block / _SAMPLES_PER_SIDE)
        .astype(int)
        .clip(max=side - 1)
        for count, side in zip(blocks, frame.shape, strict=True)
    )
    some = frame[np.ix_(rows, columns)]
    flags = np.stack([~np.isnan(some), *(reaches(some, knot) for knot in KNOTS_MMH)], axis=-1)
    rows_pooled = flags.reshape(blocks[0], _SAMPLES_PER_SIDE, -1).sum(axis=1, dtype=np.float32)
    return rows_pooled.reshape(*blocks, _SAMPLES_PER_SIDE, -1).sum(axis=2) / _SAMPLES_PER_SIDE**2
