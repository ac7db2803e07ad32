"""Grids as they arrive. The common reader takes each file by itself, so that a bad one spoils no other.

Values, steps and stray stamps are as `read` finds them. Where `read` would refuse the whole folder, for a
file on another grid or a stamp that comes twice, only that file is left out.
"""

from collections import OrderedDict, defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import (
    Observations,
    commonest_spacing,
    nearest_on_step,
    notes_of,
    off_step,
    with_notes,
)
from rainahead.formats.grid.axes import Grid
from rainahead.formats.stamps import families
from rainahead.inputs.box import cells_around_box, grid_of
from rainahead.inputs.records import read_input
from rainahead.live.arrivals import Version, version_of
from rainahead.live.source import NO_STAMPS, Reader, Source
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_duration, format_instant

LATE_STEPS = 12
"""A file that comes so many steps late still gets its forecast."""
_STAMPS_FOR_STEP = 24
_MOST_USELESS = 100
_LEAST_STEP_IN_MINUTES = pd.Timedelta(minutes=4)


class GridReader(Reader):
    kind = "grid"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.options = self.options.without({"bbox"})
        self._files: dict[str, tuple[Version, pd.Timestamp]] = {}
        """Those that were read, each with its last stamp."""
        self._paths: dict[pd.Timestamp, list[str]] = defaultdict(list)
        """By the stamp as the files give it."""
        self._as_given: dict[pd.Timestamp, pd.Timestamp] = {}
        self._frames: OrderedDict[pd.Timestamp, Observations] = OrderedDict()
        self._most_frames = 1
        self._lead = pd.Timedelta(0)
        """For which the held frames have their margin around `bbox`."""
        self._grid: Grid | None = None
        self._open: tuple[str, Observations] | None = None
        self._span = source.span
        self._quantity: str | None = None

    def refresh(self, paths: list[str], *, now: pd.Timestamp, since: pd.Timestamp | None) -> None:
        if self._span < self.source.span and not self.source.is_archive:
            self._files, self._span = {}, self.source.span
        stamped, unstamped = families(paths, self.options.time_pattern)
        if self._grid is None and self._quantity is None:
            self._quantity = self._preferred(
                [*unstamped[-2:], *(path for own in stamped for _, path in own[-2:])]
            )
        changes = self.changes
        versions: dict[str, Version] = {}
        for family in stamped:
            versions |= self._walk_back([path for _, path in family], now, since)
        for path in reversed(unstamped):
            if version := version_of(path):
                versions[path] = version
                self._take_in(path, version, unstamped)
        self.arrivals.mark(versions)
        self._files = {path: self._files[path] for path in self._files.keys() & versions}
        if changes != self.changes:
            horizon = self._horizon(now, since)
            for stamp in [stamp for stamp in self._paths if stamp < horizon]:
                del self._paths[stamp]
            self._regularise()

    def record(self, at: pd.Timestamp, frames: int, lead: pd.Timedelta) -> Observations:
        """So many frames up to `at`, as far as they exist, in memory, with the margin of this lead."""
        assert self.step is not None
        if lead != self._lead and self.source.table.reading.bbox:
            self._lead = lead
            self._frames.clear()
        self._most_frames = max(self._most_frames, frames + 1)
        first, end = (
            self.stamps.searchsorted(at - (frames - 1) * self.step),
            self.stamps.searchsorted(at, "right"),
        )
        # Single frames serve windows and scores, and must not push out the model's history.
        each = {
            stamp: self._frame(self._as_given[stamp], keep=frames > 1) for stamp in self.stamps[first:end]
        }
        found = {stamp: frame for stamp, frame in each.items() if frame is not None}
        if at not in found:
            raise RainaheadError(f"There is no readable frame at {format_instant(at)}.")
        record = xr.concat(
            found.values(), "time", data_vars="all", coords="minimal", compat="override", join="override"
        )
        step = format_duration(self.step)
        record.attrs = {"interval": step} | found[at].attrs | {"step": step}
        notes = [note for frame in found.values() for note in notes_of(frame)]
        return with_notes(record.assign_coords(time=pd.DatetimeIndex(list(found)).as_unit("ns")), notes)

    def rest(self) -> None:
        self._open = None

    def _preferred(self, paths: list[str]) -> str | None:
        """A folder may hold rates, totals and reflectivity. The reader knows which is best."""
        with suppress(RainaheadError):
            return _quantity_of(read_input(paths, self.options))
        return None

    def _walk_back(
        self, paths: list[str], now: pd.Timestamp, since: pd.Timestamp | None
    ) -> dict[str, Version]:
        """From the newest of files that are named alike, until they are too old or none is of use."""
        versions, useless = {}, 0
        for position, path in reversed(list(enumerate(paths))):
            if version := version_of(path):
                versions[path] = version
                self._take_in(path, version, paths[max(0, position - LATE_STEPS) : position + LATE_STEPS])
            useless = 0 if path in self._files else useless + 1
            if useless > _MOST_USELESS or (
                not useless and self._is_too_old(self._files[path][1], now, since)
            ):
                break
        return versions

    def _horizon(self, now: pd.Timestamp, since: pd.Timestamp | None) -> pd.Timestamp:
        if self.source.is_archive or len(self._paths) < _STAMPS_FOR_STEP:
            return pd.Timestamp.min
        past = sorted(stamp for stamp in self._paths if stamp <= now)[-_STAMPS_FOR_STEP:]
        return self.horizon(past[0] if len(past) == _STAMPS_FOR_STEP else None, since, pd.Timedelta(0))

    def _is_too_old(self, stamp: pd.Timestamp, now: pd.Timestamp, since: pd.Timestamp | None) -> bool:
        return (since is None or stamp < since) and stamp < self._horizon(now, since)

    def _is_news(self, path: str, version: Version) -> bool:
        is_read = path in self._files and self._files[path][0] == version
        return not is_read and self.arrivals.is_due(path, version) and self.arrivals.is_whole(path, version)

    def _take_in(self, path: str, version: Version, neighbours: list[str]) -> None:
        if not self._is_news(path, version):
            return
        self._open = None
        try:
            record = self._read_with_interval(path, neighbours)
            self._check_grid(path, record)
        except RainaheadError as error:
            self.arrivals.refuse(path, error)
            return
        stamps = record.indexes["time"]
        if version_of(path) != version:  # still being written
            return
        for stamp in stamps:
            if path not in self._paths[stamp]:
                self._paths[stamp].append(path)
            if len(stamps) == 1 or stamp >= self._files.get(path, (0, stamp))[1]:
                self._frames.pop(stamp, None)
        self._files[path] = (version, stamps[-1])
        self.changes += 1

    def _read_with_interval(self, path: str, neighbours: list[str]) -> Observations:
        """An amount becomes a rate only by its interval, which may take several files to tell."""
        try:
            return self._read(path)
        except RainaheadError:
            if self._grid is not None or not self.source.peek(path):
                raise
            records = [
                record for other in neighbours[-_STAMPS_FOR_STEP:] if (record := self.source.peek(other))
            ]
            stamps = np.unique(np.concatenate([record["time"].values for record in records]))
            if len(stamps) < 3:
                raise
        self.options = self.options.model_copy(update={"interval": commonest_spacing(stamps)})
        self.arrivals.refused.clear()
        return self._read(path)

    def _read(self, path: str) -> Observations:
        if self._open is None or self._open[0] != path:
            self._open = (path, read_input(path, self.options))
        return self._open[1]

    def _check_grid(self, path: str, record: Observations) -> None:
        if "y" not in record.dims:
            raise RainaheadError(f"{path} holds no grid, unlike the files beside it.")
        quantity = _quantity_of(record)
        if quantity and self._quantity and quantity != self._quantity:
            raise RainaheadError(
                f"{path} holds {quantity}, and the files beside it {self._quantity}. Narrow the pattern."
            )
        self._quantity = self._quantity or quantity
        grid = grid_of(record)
        if self._grid is not None and not grid.matches(self._grid):
            # A provider that has changed its grid for good is followed, once the old one has stopped.
            if self._paths and record.indexes["time"][-1] - max(self._paths) <= self.source.max_age:
                raise RainaheadError(f"{path} lies on another grid than the files beside it.")
            self._paths.clear()
            self._frames.clear()
        self._grid = grid

    def _frame(self, stamp: pd.Timestamp, *, keep: bool) -> Observations | None:
        """One stamp in memory. Of several files with one variable, the first that can be read wins."""
        if stamp in self._frames:
            self._frames.move_to_end(stamp)
            return self._frames[stamp]
        parts = []
        for path in list(self._paths.get(stamp, ())):
            try:
                record = self._read(path)
                cells = cells_around_box(record, self.source.table.reading.bbox, self._lead)
                if stamp in record.indexes["time"]:
                    parts.append(record.isel(cells).sel(time=[stamp]).load())
                self.arrivals.refused.pop(path, None)
            except RainaheadError as error:
                self._open = None
                self._files.pop(path, None)
                self.arrivals.refuse(path, error)
        if not parts:
            return None
        frame = parts[0] if len(parts) == 1 else xr.merge(parts, compat="override", join="override")
        if keep:
            self._frames[stamp] = frame
            while len(self._frames) > self._most_frames:
                self._frames.popitem(last=False)
        return frame

    def _regularise(self) -> None:
        """Put the stamps on their step. One that fits no place there is left out."""
        given = pd.DatetimeIndex(sorted(self._paths)).as_unit("ns")
        self.step = commonest_spacing(given.values)
        if self.step is None:
            self.stamps, self._as_given = (given if len(given) else NO_STAMPS), {}
            return
        given = given[~off_step(given.values, self.step)]
        # Without their seconds, the stamps stay the same whichever file is the oldest.
        steady = given.round("min") if self.step >= _LEAST_STEP_IN_MINUTES else given
        regular = pd.DatetimeIndex(nearest_on_step(steady.values, self.step))
        self._as_given = dict(zip(regular[::-1], given[::-1], strict=True))
        self.stamps = regular.unique()


def _quantity_of(record: Observations) -> str | None:
    """What the files call their rain."""
    return record.encoding.get("read_from", {}).get("variables", {}).get("rain", [None])[0]
