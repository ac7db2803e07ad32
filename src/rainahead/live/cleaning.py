"""Radar cleaning as frames arrive. What was found in a frame is kept, so that none is looked at twice."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations, interval_of, step_of, with_notes
from rainahead.formats.grid.layer import QUALITY
from rainahead.inputs.radar.cleaner import Cleaner
from rainahead.inputs.radar.notes import fault_notes
from rainahead.inputs.radar.outages import DRY_FRAMES, LOOKBACK_FRAMES, Load
from rainahead.live.grids import GridReader
from rainahead.live.source import NO_STAMPS
from rainahead.runtime.errors import RainaheadError


class LiveCleaner:
    def __init__(self, reader: GridReader, lead: Callable[[], pd.Timedelta]) -> None:
        self._reader, self._lead, self._is_raw = reader, lead, reader.options.raw
        self._cleaner: Cleaner | None = None
        self._layout: object = None
        self._known: object = None
        self._stamps = NO_STAMPS
        self._checksums: dict[pd.Timestamp, int] = {}
        self._checked = pd.Timestamp.min
        self._last_seen: pd.Timestamp | None = None

    def record(self, at: pd.Timestamp, frames: int) -> Observations:
        """As the reader gives it, but cleaned."""
        record = self._reader.record(at, frames, self._lead())
        if (cleaner := self._cleaner_for(record)) is None or self._is_raw:
            return record
        rain, findings = record["rain"].values.copy(), {}
        load, quality = self._loader(cleaner, "rain", record), self._loader(cleaner, QUALITY, record)
        for time, frame in zip(record["time"].values, rain, strict=True):
            faults = cleaner.faults(cleaner.number(time), load, quality)
            faults.mend(frame, 0, 0, frame.shape[1])
            findings[time] = faults.counts
        cleaned = record.drop_vars(QUALITY, errors="ignore").assign(rain=record["rain"].copy(data=rain))
        return with_notes(cleaned, fault_notes(findings))

    def last_seen(self, until: pd.Timestamp) -> pd.Timestamp:
        """The newest stamp up to this one that is not frozen, zeroed or blank; the oldest if none is."""
        stamps = self._reader.stamps[self._reader.stamps <= until]
        if (cleaner := self._current()) is None or not len(stamps):
            return until
        load = self._loader(cleaner, "rain")
        for stamp in stamps[stamps >= min(self._checked, until)][::-1]:
            number = cleaner.number(stamp)
            if not cleaner.outages.is_blank(number, load) and (self._is_raw or cleaner.is_seen(number, load)):
                self._last_seen = stamp
                break
        self._checked, self._last_seen = until, min(self._last_seen or stamps[0], until)
        return self._last_seen

    def is_all_dry(self) -> bool:
        """Whether no frame at hand has a wet cell, so that only older files can tell an outage."""
        if self._is_raw or self._reader.source.is_archive or (cleaner := self._current()) is None:
            return False
        load, numbers = (
            self._loader(cleaner, "rain"),
            map(cleaner.number, self._reader.stamps[::-1][:DRY_FRAMES]),
        )
        return all(
            cleaner.outages.is_dry(own, load) or cleaner.outages.is_blank(own, load) for own in numbers
        )

    def _cleaner_for(self, record: Observations) -> Cleaner | None:
        """It forgets what it found in frames whose files, or whose past, have changed since."""
        if "rain" not in record or "step" not in record.attrs:
            return None
        step, interval, reader = step_of(record), interval_of(record), self._reader
        layout = (step, interval, record["y"].values.tobytes(), record["x"].values.tobytes())
        if self._cleaner is None or layout != self._layout:
            self._cleaner, self._layout, self._checksums = Cleaner(record, step, interval), layout, {}
        changed = list(reader.stamps.difference(self._stamps)[:1])
        for stamp, frame in zip(record.indexes["time"], record["rain"].values, strict=True):
            checksum = zlib.crc32(np.ascontiguousarray(frame).data)
            if self._checksums.get(stamp, checksum) != checksum:
                changed.append(stamp)
            self._checksums[stamp] = checksum
        if changed:
            oldest = self._cleaner.number(reader.stamps[0]) - DRY_FRAMES
            self._cleaner.forget(before=oldest, since=self._cleaner.number(min(changed)))
            self._checksums = {
                stamp: own for stamp, own in self._checksums.items() if stamp >= reader.stamps[0]
            }
        self._stamps = reader.stamps
        self._known = (reader.changes, self._lead())
        return self._cleaner

    def _current(self) -> Cleaner | None:
        """The cleaner that fits the files as they are now."""
        if self._known == (self._reader.changes, self._lead()):
            return self._cleaner
        for stamp in self._reader.stamps[::-1][:LOOKBACK_FRAMES]:
            with suppress(RainaheadError):
                return self._cleaner_for(self._reader.record(stamp, 2, self._lead()))
        return None

    def _loader(self, cleaner: Cleaner, name: str, at_hand: Observations | None = None) -> Load:
        stamps = self._reader.stamps

        @lru_cache(LOOKBACK_FRAMES + 2)
        def load(number: int) -> np.ndarray | None:
            position = stamps.searchsorted(pd.Timestamp(number * cleaner.step.value))
            if position == len(stamps) or cleaner.number(stamp := stamps[position]) != number:
                return None
            with suppress(RainaheadError):
                record = at_hand
                if record is None or stamp not in record.indexes["time"]:
                    record = self._reader.record(stamp, 1, self._lead())
                if name in record:
                    return record.variables[name].values[record.indexes["time"].get_loc(stamp)]
            return None

        return load
