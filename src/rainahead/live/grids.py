"""Grids as they arrive. Each file is read by itself and once, so that a bad one spoils no other."""

from collections import OrderedDict, defaultdict
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import DIMENSIONS, Observations, commonest_spacing
from rainahead.formats.stamps import families
from rainahead.inputs.records import read_input
from rainahead.live.arrivals import Version, version_of
from rainahead.live.source import NO_STAMPS, Reader, Source
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_duration, format_instant

Frame = dict[str, np.ndarray]
LATE_STEPS = 12
"""A file that comes so many steps late still gets its forecast."""
_STAMPS_FOR_STEP = 24
_MOST_USELESS = 100
_WANDER = pd.Timedelta(seconds=45)


class GridReader(Reader):
    kind = "grid"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._files: dict[str, tuple[Version, pd.Timestamp]] = {}
        """Those that were read, each with its last stamp."""
        self._paths: dict[pd.Timestamp, list[str]] = defaultdict(list)
        """By the stamp as the files give it."""
        self._as_given: dict[pd.Timestamp, pd.Timestamp] = {}
        self._frames: OrderedDict[pd.Timestamp, Frame] = OrderedDict()
        self._most_frames = 1
        self._layout: xr.Dataset | None = None
        self._open: tuple[str, Observations] | None = None
        self._span = source.span
        self._quantity: str | None = None

    def refresh(self, paths: list[str], *, now: pd.Timestamp, since: pd.Timestamp | None) -> None:
        if self._span < self.source.span and not self.source.is_archive:
            self._files, self._span = {}, self.source.span
        stamped, unstamped = families(paths, self.options.time_pattern)
        if self._layout is None and self._quantity is None:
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

    def record(self, at: pd.Timestamp, frames: int) -> Observations:
        assert self.step is not None and self._layout is not None
        self._most_frames = max(self._most_frames, frames + 1)
        wanted = self.stamps[
            self.stamps.searchsorted(at - (frames - 1) * self.step) : self.stamps.searchsorted(at, "right")
        ]
        # Single frames serve windows and scores, and must not push out the model's history.
        found = {
            stamp: frame for stamp in wanted if (frame := self._frame(self._as_given[stamp], keep=frames > 1))
        }
        if at not in found:
            raise RainaheadError(f"There is no readable frame at {format_instant(at)}.")
        layout, variables = self._layout, {}
        absent = np.broadcast_to(np.float32("nan"), (layout.sizes["y"], layout.sizes["x"]))
        for name in dict.fromkeys(name for frame in found.values() for name in frame):
            values = np.stack([frame.get(name, absent) for frame in found.values()])
            variables[name] = (DIMENSIONS["grid"], values, layout[name].attrs if name in layout else {})
        step = format_duration(self.step)
        coords = {name: values.variable for name, values in layout.coords.items()}
        times = pd.DatetimeIndex(list(found)).as_unit("ns")
        return xr.Dataset(
            variables, coords | {"time": times}, {"interval": step} | layout.attrs | {"step": step}
        )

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
            if self._layout is not None or not self.source.peek(path):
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
        if (layout := self._layout) is not None:
            if all(
                record[axis].shape == layout[axis].shape
                and np.allclose(record[axis].values, layout[axis].values)
                for axis in "xy"
            ):
                return
            # A provider that has changed its grid for good is followed, once the old one has stopped.
            if self._paths and record.indexes["time"][-1] - max(self._paths) <= self.source.max_age:
                raise RainaheadError(f"{path} lies on another grid than the files beside it.")
            self._paths.clear()
            self._frames.clear()
        self._layout = xr.Dataset(
            {name: ((), 0, values.attrs) for name, values in record.items()},
            {name: values.variable for name, values in record.coords.items() if "time" not in values.dims},
            {key: value for key, value in record.attrs.items() if key != "notes"},
        )

    def _frame(self, stamp: pd.Timestamp, *, keep: bool) -> Frame:
        """Of several files with one stamp, the first that can be read wins."""
        if stamp in self._frames:
            self._frames.move_to_end(stamp)
            return self._frames[stamp]
        frame: Frame = {}
        for path in list(self._paths.get(stamp, ())):
            try:
                record = self._read(path)
                for position in np.flatnonzero(record.indexes["time"] == stamp):
                    frame |= {
                        str(name): record.variables[name][position].values
                        for name in record
                        if name not in frame
                    }
                self.arrivals.refused.pop(path, None)
            except RainaheadError as error:
                self._open = None
                self._files.pop(path, None)
                self.arrivals.refuse(path, error)
        if keep and frame:
            self._frames[stamp] = frame
            while len(self._frames) > self._most_frames:
                self._frames.popitem(last=False)
        return frame

    def _regularise(self) -> None:
        """Put the stamps on the commonest step. One that fits no place there is left out."""
        given = pd.DatetimeIndex(sorted(self._paths)).as_unit("ns")
        rounded = given.round("min").unique()
        if len(rounded) < len(given) / 1.5:
            rounded = given.round("s").unique()
        if len(rounded) < 2:
            self.stamps, self._as_given = (given if len(given) else NO_STAMPS), {}
            self.step = None
            return
        self.step = step = pd.Series(rounded[1:] - rounded[:-1]).mode()[0]
        phase = pd.Series(rounded - rounded.floor(step)).mode()[0]
        regular = (given - phase).round(step) + phase
        fits = abs(regular - given) <= max(0.15 * step, min(_WANDER, 0.4 * step))
        self._as_given = dict(zip(regular[fits][::-1], given[fits][::-1], strict=True))
        self.stamps = regular[fits].unique()


def _quantity_of(record: Observations) -> str | None:
    """What the files call their rain."""
    return record.encoding.get("read_from", {}).get("variables", {}).get("rain", [None])[0]
