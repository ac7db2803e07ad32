"""Files of one kind as one clean log: sorted by station and time, each stamp once, with possible values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rainahead.formats.options import ReadOptions
from rainahead.formats.station.pace import HOUR, MINUTE, SECOND, main_paces, paces, spacings
from rainahead.formats.station.plausible import without_impossible
from rainahead.formats.station.readings import JITTER, RAIN_FORMS, Readings
from rainahead.physics.water_vapour import relative_humidity
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_instant


@dataclass
class Log:
    source: str
    stations: np.ndarray
    times: np.ndarray
    """Nanoseconds since 1970, at the end of each row's interval."""
    pace: np.ndarray
    rain_pace: np.ndarray
    """A table may give rain in only some of its rows."""
    values: dict[str, np.ndarray]
    attrs: dict[str, Any]

    @property
    def rain_form(self) -> str | None:
        return next((form for form in RAIN_FORMS if form in self.values), None)

    @property
    def rain_paces(self) -> set[int]:
        return main_paces(self.rain_pace[~np.isnan(self.values[self.rain_form])]) if self.rain_form else set()


def logs_of(parts: list[Readings], stations: pd.Index, options: ReadOptions, notes: list[str]) -> list[Log]:
    kinds: dict[Any, list[Readings]] = {}
    for part in parts:
        kind = (frozenset(part.variables), *(part.attrs.get(key) for key in ("step", "interval", "stamps")))
        kinds.setdefault(kind, []).append(part)
    logs = [_log_of(alike, stations, options, notes) for alike in kinds.values()]
    # With nothing in the period, all is kept, so that the message can say what there is.
    return [cut for log in logs if (cut := _in_period(log, options)).times.size] or logs


def _in_period(log: Log, options: ReadOptions) -> Log:
    """How the logger ran at other times, above all after an issue time, has no say in the step."""
    kept = np.ones(len(log.times), bool)
    if options.start is not None:
        # The first step needs its rows, and a counter the row before them.
        kept = log.times > options.start.value - (HOUR if options.step is None else options.step.value)
        kept[:-1] |= kept[1:]
    if options.end is not None:
        kept &= log.times <= options.end.value
    if kept.all():
        return log
    arrays = {name: getattr(log, name)[kept] for name in ("stations", "times", "pace", "rain_pace")}
    return replace(log, **arrays, values={name: column[kept] for name, column in log.values.items()})


def _log_of(parts: list[Readings], names: pd.Index, options: ReadOptions, notes: list[str]) -> Log:
    stations = np.concatenate([_station_numbers(part, names) for part in parts])
    times = np.concatenate([part.rows["time"].to_numpy().view(np.int64) for part in parts])
    values = {
        name: without_impossible(name, np.concatenate([part.rows[name].to_numpy() for part in parts]), notes)
        for name in parts[0].variables
    }
    files = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
    stations, times, values = _each_stamp_once(stations, times, values, files, parts, notes)
    attrs = parts[0].attrs
    if "step" in attrs:
        pace = np.full(len(times), pd.Timedelta(attrs["step"]).as_unit("ns").value)
    else:
        pace = paces(stations, times)
    if options.interval is not None:
        pace = np.where(pace > 0, pace, options.interval.value)
    log = Log(parts[0].source, stations, _on_the_clock(times, pace, notes), pace, pace, values, attrs)
    if (
        log.rain_form
        and "step" not in attrs
        and 0 < (seen := ~np.isnan(values[log.rain_form])).sum() < len(seen)
    ):
        log.rain_pace = pace.copy()
        log.rain_pace[seen] = paces(stations[seen], times[seen], otherwise=pace[seen])
    if (stamps := attrs.get("stamps")) in ("start", "middle"):
        notes.append(f"Moved the stamps from the {stamps} of each interval to its end.")
        _move_to_end(log, halves=2 if stamps == "start" else 1)
    _complete(log, notes)
    return log


def _station_numbers(part: Readings, names: pd.Index) -> np.ndarray:
    station = part.rows["station"].cat
    return names.get_indexer(station.categories)[station.codes.to_numpy()]


def _each_stamp_once(
    stations: np.ndarray,
    times: np.ndarray,
    values: dict[str, np.ndarray],
    files: np.ndarray,
    parts: list[Readings],
    notes: list[str],
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    turn = np.diff(stations)
    if ((turn > 0) | ((turn == 0) & (np.diff(times) > 0))).all():
        return stations, times, values
    order = np.lexsort((times, stations))
    stations, times, files = stations[order], times[order], files[order]
    values = {name: column[order] for name, column in values.items()}
    again = np.append(False, (np.diff(stations) == 0) & (np.diff(times) == 0))
    if not again.any():
        return stations, times, values
    differs = again & np.any(
        [np.abs(np.diff(column, prepend=np.nan)) > 0 for column in values.values()], axis=0
    )
    within = np.flatnonzero(differs & (np.diff(files, prepend=-1) == 0))
    if len(within) > max(0.1 * len(times), 1):
        raise RainaheadError(
            f"{parts[files[within[0]]].source}: {len(within)} stamps, like "
            f"{format_instant(np.datetime64(int(times[within[0]]), 'ns'))}, come again with other values. "
            "If it holds several stations, name their column with --column station=HEADER. "
            "If its times have lost their seconds, export it again."
        )
    notes.append(f"Dropped {again.sum()} rows that repeat a stamp; {differs.sum()} of them had other values.")
    firsts = pd.DataFrame(values).groupby(np.cumsum(~again)).first()
    return stations[~again], times[~again], {name: firsts[name].to_numpy() for name in values}


def _on_the_clock(times: np.ndarray, pace: np.ndarray, notes: list[str]) -> np.ndarray:
    """A logger that writes its ten o'clock row at 10:00:02 means ten o'clock."""
    if pace.min() < MINUTE or not (times % MINUTE).any():
        return times
    nearest = (times + pace // 2) // pace * pace
    near = np.abs(times - nearest) <= np.minimum(pace // 20, 30 * SECOND)
    if near.mean() < 0.9:
        return times
    notes.append(
        f"Put {(near & (times != nearest)).sum()} stamps that are seconds off the logger's step on it."
    )
    return np.where(near, nearest, times)


def _move_to_end(log: Log, *, halves: int) -> None:
    order = np.lexsort((times := log.times + log.rain_pace * halves // 2, log.stations))
    log.times, log.pace, log.rain_pace = times[order], log.pace[order], log.rain_pace[order]
    log.values = {name: column[order] for name, column in log.values.items()}


def _complete(log: Log, notes: list[str]) -> None:
    """What has to be worked out row by row, before any averaging."""
    values = log.values
    if (direction := values.pop("wind_direction", None)) is not None and "wind_u" not in values:
        if "wind_speed" in values:
            speed = values["wind_speed"]
            angle = np.radians(np.where(speed == 0, 0, direction))  # a calm has no direction
            values["wind_u"], values["wind_v"] = -speed * np.sin(angle), -speed * np.cos(angle)
        else:
            notes.append("Left out the wind's direction, as there is no speed with units.")
    if {"dew_point", "temperature"} <= set(values) and "humidity" not in values:
        values["humidity"] = relative_humidity(values["temperature"], values["dew_point"])
    for name in JITTER:
        if (position := values.pop(name.replace("jitter", "position"), None)) is not None:
            since = spacings(log.stations, log.times)
            follows = (since > 0) & (since <= 1.5 * log.pace)
            values[name] = np.where(follows, np.abs(np.diff(position, prepend=np.nan)), np.nan)
