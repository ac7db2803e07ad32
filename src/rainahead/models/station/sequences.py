"""Windows as z-scored sequences for the LSTM, and its outputs as amounts of rain."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from rainahead.data.needs import Needs
from rainahead.data.scaling import Scale, summarise
from rainahead.data.windows import Windows, cut_windows
from rainahead.models.station.calendar import Clock, yearly_terms
from rainahead.models.station.distribution import interpolate
from rainahead.models.station.sample import Sample
from rainahead.runtime.options import Options

_CALENDAR_CHANNELS = 4


class Encoding(Options):
    """Its means and spreads come from the training part alone."""

    scales: dict[str, Scale]
    clock: Clock
    leads: tuple[float, ...]
    """In minutes."""
    spreads: dict[str, list[float]]
    """Per quantity, the standard deviation at each lead."""

    @classmethod
    def fit(cls, sample: Sample, predictors: Sequence[str], quantities: Sequence[str]) -> Self:
        scales = {
            name: Scale(offset=summary.mean, size=(summary.squares / summary.count) ** 0.5 or 1.0)
            for name, summary in summarise(sample.records, predictors).items()
        }
        spreads = {
            q: np.ma.masked_invalid(sample.amounts[q][sample.measured(q)])
            .std(axis=0)
            .filled(1)
            .clip(0.01)
            .tolist()
            for q in quantities
        }
        return cls(
            scales=scales, clock=Clock.fit(sample.records), leads=sample.leads.tolist(), spreads=spreads
        )

    @property
    def quantities(self) -> tuple[str, ...]:
        return tuple(self.spreads)

    @property
    def channels(self) -> int:
        return 2 * len(self.scales) + _CALENDAR_CHANNELS

    @property
    def outputs(self) -> int:
        return len(self.spreads) * len(self.leads)

    def inputs(self, windows: Windows) -> np.ndarray:
        """(case, frame, channel): each variable, whether it is missing, the season and the hour."""
        scaled = np.stack([scale.apply(windows.values[name]) for name, scale in self.scales.items()], axis=-1)
        is_missing, frames = np.isnan(scaled), np.arange(scaled.shape[1])
        if is_missing.any():
            last_seen = np.maximum.accumulate(np.where(is_missing, 0, frames[:, None]), axis=1)
            scaled = np.nan_to_num(np.take_along_axis(scaled, last_seen, axis=1))
        hours_old = frames[::-1] * windows.step.total_seconds() / 3600
        angle = ((self.clock.hours(windows)[:, None] - hours_old) * np.pi / 12).astype(np.float32)[..., None]
        season = np.broadcast_to(yearly_terms(windows.issue_times)[:, None, 1:], (*scaled.shape[:2], 2))
        return np.concatenate(
            [scaled, is_missing, season, np.cos(angle), np.sin(angle)], -1, dtype=np.float32
        )

    def targets(self, sample: Sample) -> np.ndarray:
        """(case, output)"""
        return np.hstack([sample.amounts[q] / spread for q, spread in self.spreads.items()], dtype=np.float32)

    def amounts(self, outputs: np.ndarray, minutes: np.ndarray) -> dict[str, np.ndarray]:
        """The reverse of `targets` at any leads: never below zero, and never falling with the lead."""
        each = zip(self.spreads.items(), np.split(outputs, len(self.spreads), axis=1), strict=True)
        return {
            quantity: interpolate(
                np.maximum.accumulate((scaled * spread).clip(0), 1), np.array(self.leads), minutes, axis=1
            )
            for (quantity, spread), scaled in each
        }


class Sequences:
    """Training batches, cut from the records when needed, so that memory does not grow with the history."""

    def __init__(self, sample: Sample, needs: Needs, encoding: Encoding) -> None:
        self.sample, self.needs, self.encoding = sample, needs, encoding
        self.targets = encoding.targets(sample)
        self.starts = np.cumsum([0, *map(len, sample.cases)])

    def batch(self, number: int, *, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Each epoch goes through every case once, in an order of its own."""
        epoch, place = divmod(number, -(-len(self.sample) // size))
        chosen = np.sort(_shuffled(len(self.sample), seed, epoch)[place * size : (place + 1) * size])
        each = np.split(chosen, np.searchsorted(chosen, self.starts[1:-1]))
        inputs = [
            self.encoding.inputs(cut_windows(record, cases[own - start], self.needs))
            for record, cases, own, start in zip(
                self.sample.records, self.sample.cases, each, self.starts, strict=False
            )
            if own.size
        ]
        return np.concatenate(inputs), self.targets[chosen]


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
