"""The gauges of a grid's source. Whatever is wrong with them, the radar's forecast goes on."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from rainahead.alerts.config import SourceTable
from rainahead.data.observations import DIMENSIONS, Observations, gist_of, with_notes
from rainahead.formats.grid.series import lazy_variable
from rainahead.inputs.adjustment import Adjustment
from rainahead.inputs.under_radar import GaugesUnderRadar, as_gauge_options
from rainahead.live.source import Source
from rainahead.live.stations import StationReader, held_by
from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)
Frame = Callable[[pd.Timestamp], np.ndarray]


class LiveGauges:
    """Keeps the radar's rain at the gauges, so that hours of frames are neither held nor read again."""

    def __init__(self, radar: Source, own: tuple[str, ...]) -> None:
        table = SourceTable(
            name=radar.table.name, files=radar.table.gauges, reading=radar.table.gauge_reading
        )
        readers = dict.fromkeys(DIMENSIONS, StationReader)  # which says so if it is given a grid
        self.source = Source(table, readers, own=own, is_archive=radar.is_archive)
        self._radar = radar
        self._under: GaugesUnderRadar | None = None
        self._of: Observations | None = None
        self._warned_of = ""

    def adjust(
        self, record: Observations, stamps: pd.DatetimeIndex, frame: Frame
    ) -> tuple[Observations, Adjustment | None]:
        """For a forecast from the record's last stamp. `frame` reads the rain at earlier `stamps`."""
        at = record.indexes["time"][-1]
        try:
            self.source.span = self._radar.span
            self.source.refresh(pd.Timestamp.now("UTC").tz_localize(None), at)
            adjustment = self._adjustment(record, stamps, frame)
            return adjustment.for_model(record, at), adjustment
        except RainaheadError as error:
            note = f"The radar is not adjusted. {error}"
            if gist_of(note) != self._warned_of:
                self._warned_of = gist_of(note)
                log.warning("%s: %s", self.source.name, note)
            return with_notes(record, [note]), None

    def _adjustment(self, record: Observations, stamps: pd.DatetimeIndex, frame: Frame) -> Adjustment:
        if (held := held_by(self.source)) is None:
            raise RainaheadError(
                as_gauge_options(self.source.problem or "No file of its gauges has come yet.")
            )
        radar = _reaching_back(record, stamps, frame)
        under = self._under
        if under is None or self._of is not held.record:
            under, self._of = (
                GaugesUnderRadar.of(radar, held.record, raw=self._radar.table.reading.raw),
                held.record,
            )
        above = {}
        if self._under and np.array_equal(
            (self._under.rows, self._under.columns), (under.rows, under.columns)
        ):
            older = stamps.values[stamps.values < record["time"].values[0]]
            above = {stamp: self._under.above[stamp] for stamp in older if stamp in self._under.above}
        self._under = replace(under, radar=radar, above=above)
        return Adjustment(self._under)


def _reaching_back(record: Observations, stamps: pd.DatetimeIndex, frame: Frame) -> Observations:
    """The record's rain, after earlier frames that are read when they are used."""
    held, rain = record.indexes["time"], record["rain"].values
    times = stamps[stamps < held[0]].append(held)

    def take(positions: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = np.full((len(positions), len(rows), len(columns)), np.nan, np.float32)
        for own, stamp in zip(values, times[positions], strict=True):
            with suppress(RainaheadError):  # a frame that cannot be read was not seen
                own[:] = (rain[held.get_loc(stamp)] if stamp in held else frame(stamp))[
                    rows[:, None], columns
                ]
        return values

    lazy = lazy_variable(take, (len(times), *rain.shape[1:]), {})
    return record.drop_dims("time").assign_coords(time=times).assign(rain=lazy)
