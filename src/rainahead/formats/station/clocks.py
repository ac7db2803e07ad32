"""A table's time columns as UTC instants."""

import re
import zoneinfo
from collections.abc import Mapping
from datetime import UTC, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from rainahead.formats.station import dates
from rainahead.formats.station.cells import numbers_in
from rainahead.formats.station.headers import TIME_PARTS, squashed
from rainahead.runtime.errors import RainaheadError

_OFFSET = re.compile(r"(?:utc|gmt|z)?\s*(?:([+-])\s*(\d\d?)(?::?(\d\d))?)?")
_ZONE_IN_HEADER = re.compile(r"(?:utc|gmt)(?:\s*[+-]\s*\d\d?(?::?\d\d)?)?")


def parse_zone(text: str) -> tzinfo:
    """UTC-6 is six hours behind UTC. Names like Europe/Rome follow daylight saving."""
    lower = text.strip().lower().replace("\N{MINUS SIGN}", "-")
    if lower and (match := _OFFSET.fullmatch(lower)):
        offset = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
        if offset <= timedelta(hours=14):
            return timezone(-offset if match[1] == "-" else offset)
    for name in zoneinfo.available_timezones():
        if name.lower() == lower.replace(" ", "_"):
            return zoneinfo.ZoneInfo(name)
    raise RainaheadError(f"Unknown --timezone {text!r}. Give one like UTC, UTC-6, +05:30 or Europe/Rome.")


def utc_times(
    columns: Mapping[str, pd.Series],
    stations: np.ndarray,
    *,
    zone: str | None,
    dayfirst: bool | None,
    decimal: str,
) -> np.ndarray:
    """From the columns for time, date, or year to second. NaT where a row has none."""
    seconds, offsets = _on_own_clock(columns, dayfirst, decimal)
    if said := _ZONE_IN_HEADER.search(" ".join(str(column.name) for column in columns.values()).lower()):
        zone = said[0]
    times = dates.instants(seconds - np.nan_to_num(offsets))
    local = np.isnan(offsets) & ~np.isnat(times)
    if not local.any():
        return times
    if zone is None:
        raise RainaheadError(
            "its times name no time zone. Give --timezone: UTC, an offset like UTC-6, "
            "or, for a clock that follows daylight saving, a name like Europe/Rome."
        )
    times[local] = _from_local(times[local], stations[local], parse_zone(zone))
    return times


def _on_own_clock(
    columns: Mapping[str, pd.Series], dayfirst: bool | None, decimal: str
) -> tuple[np.ndarray, np.ndarray]:
    if "time" in columns and "date" in columns and _is_time_of_day(columns["time"]):
        days, _ = _from_column(columns["date"], dayfirst, decimal)
        codes, cells = pd.factorize(columns["time"], use_na_sentinel=False)
        clocks = [_with_colon(text) for text in _texts(pd.Series(cells)).fillna("")]
        seconds, offsets = dates.from_texts([f"1970-01-01 {clock}" for clock in clocks], dayfirst=None)
        return days // 86400 * 86400 + seconds[codes], offsets[codes]
    parts = {name: numbers_in(columns[name]).values for name in TIME_PARTS if name in columns}
    column = columns.get("time", columns.get("date"))
    if column is None:
        seconds = dates.from_parts(**parts)
        return seconds, np.full(len(seconds), np.nan)
    seconds, offsets = _from_column(column, dayfirst, decimal)
    if "hour" in parts and not np.nansum(seconds % 86400):
        seconds = seconds + parts["hour"] * 3600 + parts.get("minute", 0) * 60 + parts.get("second", 0)
    return seconds, offsets


def _is_time_of_day(column: pd.Series) -> bool:
    sample = _texts(column.dropna().drop_duplicates().iloc[:200])
    if sample.str.fullmatch(r"\d\d?").all() and len(sample):
        raise RainaheadError(
            f"column {column.name!r} holds bare numbers. If they are hours, "
            f"give --column hour={column.name!r}."
        )
    return bool(sample.str.match(r"\d\d?:\d\d|\d{1,4}$").mean() > 0.5)


def _with_colon(clock: str) -> str:
    """Loggers write 0:10 as 10, and 13:30 as 1330."""
    return f"{clock[:-2] or 0}:{clock[-2:]:0>2}" if clock.isdigit() else clock if ":" in clock else "99:99"


def _texts(column: pd.Series) -> pd.Series:
    return column.astype(str).str.strip().str.removesuffix(".0")


def _from_column(column: pd.Series, dayfirst: bool | None, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    if column.dtype.kind == "M":
        index = pd.DatetimeIndex(column)
        naive = index if index.tz is None else index.tz_convert(UTC).tz_localize(None)
        seconds = (naive.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return seconds, np.full(len(index), np.nan if index.tz is None else 0.0)
    codes, cells = pd.factorize(column)
    texts = list(map(str, cells.tolist()))
    sample = texts[:50]
    if 2 * sum(bool(re.fullmatch(r"\s*\d+([.,]\d+)?([eE]\+?\d+)?\s*", text)) for text in sample) > len(
        sample
    ):
        numbers = numbers_in(pd.Series(cells), decimal=decimal).values
        seconds, is_utc = dates.from_numbers(
            numbers, modified_julian=bool(re.search("mjd|julian", squashed(str(column.name))))
        )
        offsets = np.full(len(seconds), 0.0 if is_utc else np.nan)
    else:
        seconds, offsets = dates.from_texts(texts, dayfirst)
    return np.append(seconds, np.nan)[codes], np.append(offsets, np.nan)[codes]


def _from_local(times: np.ndarray, stations: np.ndarray, zone: tzinfo) -> np.ndarray:
    index = pd.DatetimeIndex(times)
    summer, winter = (
        index.tz_localize(zone, ambiguous=np.full(len(index), is_summer), nonexistent="NaT")
        .tz_convert(None)
        .to_numpy(copy=True)
        for is_summer in (True, False)
    )
    if np.isnat(summer).any():
        raise RainaheadError(
            f"{index[np.isnat(summer)][0]} does not exist in {zone}, where clocks skip that hour. "
            "If the logger keeps one time all year, give its offset, like --timezone UTC+1."
        )
    # The hour in which clocks go back comes twice. A stamp logged only once could be from either.
    twice = np.flatnonzero(summer != winter)
    if (np.diff(times) < np.timedelta64(0, "s")).mean() > 0.5 if len(times) > 1 else False:
        twice = twice[::-1]
    stamps = pd.DataFrame({"station": stations[twice], "time": times[twice]})
    second, alone = twice[stamps.duplicated()], twice[~stamps.duplicated(keep=False)]
    earlier, later = np.minimum(summer, winter), np.maximum(summer, winter)
    earlier[second] = later[second]
    earlier[alone] = np.datetime64("NaT")
    return earlier
