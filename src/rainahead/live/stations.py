"""Station files as they grow, and a logger joined with its receiver."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.formats.reading import files_of
from rainahead.formats.stamps import families, key_time
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.live.arrivals import Version, seconds_still, version_of
from rainahead.live.source import Reader, Source
from rainahead.runtime.errors import RainaheadError

UNFINISHED_LINE_S = 60.0
_MARGIN = pd.Timedelta(days=2)
_GAUGE = {"rain", "rain_peak"}
_RECEIVER = {"ztd", "zwd", "pwv"}


class StationReader(Reader):
    """The recent files are read together: counters and solutions run on from one into the next."""

    kind = "station"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.held: Observations | None = None
        self.is_unnamed = False
        self._seen: object = None
        self._sound: dict[str, Version] = {}

    def refresh(self, paths: list[str], *, now: pd.Timestamp, since: pd.Timestamp | None) -> None:
        horizon = self.horizon(self.source.newest or self._last_written(paths, now), since, _MARGIN)
        versions = self._recent(paths, horizon)
        self.arrivals.mark(versions)
        due = {path: version for path, version in versions.items() if self.arrivals.is_due(path, version)}
        is_cut = any(_ends_mid_line(path, version) for path, version in due.items())
        seen = (due, is_cut, self.source.span, self._borrowed_versions())
        if seen == self._seen or not due:
            return
        record = self._read(due)
        self._seen = ({path: due[path] for path in self._sound}, *seen[1:])
        if record is None:
            return
        # The last row's 12.5 may be just 1 so far.
        record = record.isel(time=slice(None, -1)) if is_cut else record
        has_data = np.any([~np.isnan(values.values).all(axis=1) for values in record.values()], axis=0)
        stamps = record.indexes["time"][has_data]
        went_back = len(stamps) and self.source.newest is not None and stamps[-1] < self.source.newest
        if len(stamps) and not went_back:
            self.held, self.stamps = self._named(record), stamps
            self.step = step_of(record) if "step" in record.attrs else None
            self.changes += 1

    def record(self, at: pd.Timestamp, frames: int) -> Observations:
        assert self.held is not None
        return self.held

    def _named(self, record: Observations) -> Observations:
        """A station with no name is called after a file, and a dated one would rename it every day."""
        name, *others = map(str, record["station"].values)
        is_file_name = any(Path(path).name.startswith(f"{name}.") for path in self._sound)
        self.is_unnamed = is_file_name and not others and not self.options.station
        is_dated = self.is_unnamed and families([name], self.options.time_pattern)[0]
        return record.assign_coords(station=[self.source.table.name]) if is_dated else record

    @staticmethod
    def _last_written(paths: list[str], now: pd.Timestamp) -> pd.Timestamp | None:
        """Before anything is read, the names tell how far the data goes."""
        times = [key_time(family[-1][0]) for family in families(paths, None)[0]]
        return min(now, *map(pd.Timestamp, times)) if times else None

    def _recent(self, paths: list[str], horizon: pd.Timestamp) -> dict[str, Version]:
        """A file that was last written before the horizon holds nothing after it."""
        stamped, chosen = families(paths, self.options.time_pattern)
        for family in stamped:
            later = sum(pd.Timestamp(key_time(key) or horizon) >= horizon for key, _ in family)
            chosen += [path for _, path in family[-later - 1 :]]
        versions = {path: version for path in chosen if (version := version_of(path))}
        return {
            path: version for path, version in versions.items() if version[0] >= horizon.value
        } or versions

    def _borrowed_versions(self) -> list[Version | None]:
        with suppress(RainaheadError):
            if borrowed := [*self.options.weather, *self.options.target]:
                return [version_of(path) for path in files_of(borrowed)]
        return []

    def _read(self, due: dict[str, Version]) -> Observations | None:
        """All of them or, failing that, those that are not to blame."""
        news = [path for path, version in due.items() if self._sound.get(path) != version]
        record, error = self._attempt(list(due))
        blamed: dict[str, RainaheadError] = {}
        if error and len(due) > 1:
            blamed = {path: own for path in news if (own := self._attempt([path])[1])}
            if blamed.keys() < due.keys():
                record, error = (
                    self._attempt([path for path in due if path not in blamed]) if blamed else (None, error)
                )
        if error:
            blamed = dict.fromkeys(news, error) | blamed
        for path in due:
            if path in blamed:
                self.arrivals.refuse(path, blamed[path])
            else:
                self.arrivals.refused.pop(path, None)
        self._sound = {path: version for path, version in due.items() if path not in blamed}
        return record

    def _attempt(self, paths: list[str]) -> tuple[Observations | None, RainaheadError | None]:
        try:
            record = read_input(paths, self.options)
        except RainaheadError as error:
            return None, error
        if kind_of(record) != "station":
            return None, RainaheadError(f"{paths[0]} holds a grid, unlike the files beside it.")
        return record, None


def _ends_mid_line(path: str, version: Version) -> bool:
    if version[1] and seconds_still(version) < UNFINISHED_LINE_S:
        with suppress(OSError), Path(path).open("rb") as file:
            is_text = b"\0" not in file.read(512)
            file.seek(version[1] - 1)
            return is_text and file.read(1) not in b"\r\n"
    return False


def held_by(source: Source) -> Observations:
    assert isinstance(source.reader, StationReader) and source.reader.held is not None
    return source.reader.held


def belong_together(one: Source, other: Source) -> bool:
    """They name the same station, or one names none and has what the other lacks."""
    records = held_by(one), held_by(other)
    names = [{str(name).casefold() for name in record["station"].values} for record in records]
    if names[0] & names[1]:
        return True
    overlap = any(all(set(record) & instrument for record in records) for instrument in (_GAUGE, _RECEIVER))
    return len(names[0]) == len(names[1]) == 1 and not overlap and (_is_unnamed(one) or _is_unnamed(other))


def join(sources: Sequence[Source]) -> tuple[Observations, pd.DatetimeIndex]:
    """One record and its issue times. The first source that is up to date, a gauge if any, sets the pace."""
    newest = max(source.stamps[-1] for source in sources)
    paces = [(source, _rain_stamps(source)) for source in sources] + [
        (source, source.stamps) for source in sources
    ]
    leader, stamps = next(
        (source, own) for source, own in paces if len(own) and newest - own[-1] <= source.max_age
    )
    end = stamps[-1]
    records = [
        _hold(source, end, names=_RECEIVER if source is leader else set(map(str, held_by(source))) - _GAUGE)
        for source in sources
    ]
    joined = records[0] if len(records) == 1 else _merged(sources, records)
    times = joined.indexes["time"]
    return joined, times[(times <= end) & (times.isin(leader.stamps) | (len(records) > 1))]


def _merged(sources: Sequence[Source], records: list[Observations]) -> Observations:
    """The reader puts them on one step, and turns the receiver's delays into water vapour."""
    names = [str(record["station"].values[0]) for record in records]
    if all(record.sizes["station"] == 1 for record in records):
        name = next(
            (name for name, source in zip(names, sources, strict=True) if not _is_unnamed(source)), names[0]
        )
        records = [record.assign_coords(station=[name]) for record in records]
    return read_input(records, InputOptions.parse())


def _is_unnamed(source: Source) -> bool:
    return isinstance(source.reader, StationReader) and source.reader.is_unnamed


def _rain_stamps(source: Source) -> pd.DatetimeIndex:
    record = held_by(source)
    has_rain = (
        ~np.isnan(record["rain"].values).all(axis=1)
        if "rain" in record
        else np.zeros(record.sizes["time"], bool)
    )
    return record.indexes["time"][has_rain].intersection(source.stamps)


def _hold(source: Source, end: pd.Timestamp, *, names: set[str]) -> Observations:
    """Each last value goes on until `end`, but for no longer than the source's max_age."""
    record = held_by(source).sel(time=slice(None, source.stamps[-1]))
    if not (names := names & set(map(str, record))) or "step" not in record.attrs:
        return record
    times, step = record.indexes["time"], step_of(record)
    if (missing := -(-min(end - times[-1], source.max_age) // step)) > 0:
        record = record.reindex(
            time=times.append(pd.date_range(times[-1] + step, periods=missing, freq=step))
        )
    stamps = record["time"].values
    for name in names:
        values = record[name].values
        if np.isnan(values[-1]).any():
            last = len(values) - 1 - np.isnan(values[::-1]).argmin(axis=0)
            age = stamps[:, None] - stamps[last]
            is_held = (age > np.timedelta64(0)) & (age <= source.max_age.to_timedelta64())
            record[name] = record[name].copy(
                data=np.where(is_held, values[last, np.arange(len(last))], values)
            )
    return record
