"""Any table of station data, as readings."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from rainahead.formats.options import ReadOptions
from rainahead.formats.station.cells import numbers_in
from rainahead.formats.station.clocks import utc_times
from rainahead.formats.station.columns import Column, assign_columns
from rainahead.formats.station.conversion import in_our_units, seems_imperial
from rainahead.formats.station.dates import looks_like_date
from rainahead.formats.station.headers import (
    LABELS,
    NAMES,
    TIME_PARTS,
    are_units_of,
    meaning_of,
    squashed,
    units_in,
    without_units,
)
from rainahead.formats.station.rain_columns import rain_in_our_units
from rainahead.formats.station.readings import (
    NOTES_COLUMN,
    PLACE,
    RAIN_FORMS,
    Findings,
    Readings,
    positions_mm,
    readings_of,
)
from rainahead.runtime.errors import RainaheadError

_BOOKKEEPING = re.compile(r"|record|recno|index|level\d|unnamed\d*|row|no|interval|arcint|usunits|step")
# As a predictor, such a column would hand the gauge to a model that is meant to do without one.
_ABOUT_RAIN = re.compile("rain|precip|prcp")
_TAKEN = {*NAMES, *RAIN_FORMS, "x", "y", "crs", "in_part"}
_LOWEST_SEA_LEVEL_PA = 94_000


def read_table(table: pd.DataFrame, options: ReadOptions, *, decimal: str = ".") -> Readings:
    """`table` has its headers as column names, and cells of any type."""
    headers, findings = [_tidied(str(header)) for header in table.columns], Findings()
    table = table.set_axis(headers, axis=1)
    if NOTES_COLUMN in table:
        findings.notes += "\n".join(table.pop(NOTES_COLUMN).dropna().astype(str).unique()).splitlines()
        headers.remove(NOTES_COLUMN)
    columns = assign_columns(headers, options, findings)
    _require_time(table, columns)
    stations = _stations(table, columns.get("station"), findings.notes)
    times = _times(table, columns, stations, options, decimal, findings)
    order = _in_order(times, stations.codes)
    if order is not None:
        table, times, stations = table.iloc[order], times[order], stations[order].remove_unused_categories()
    measured, numbers = _numbers(table, columns, decimal, findings.notes)
    if set(measured) <= set(PLACE):
        raise RainaheadError(
            f"none of its columns ({_listed(headers)}) is known as rain, weather or a delay. "
            'Name the rain with its units, like --column rain="HEADER:mm".'
        )
    imperial = seems_imperial(measured, options.units)
    values = rain_in_our_units(measured, numbers, options, findings, imperial=imperial)
    values |= in_our_units(measured, numbers, findings, imperial=imperial)
    position = {name: values.pop(name) for name in PLACE if name in values}
    may_be_reduced = _settle_pressure(values, columns, findings.notes)
    others, units = _passed_through(table, columns, decimal, findings.notes)
    values |= others | _moves(position, stations)
    readings = readings_of(times, stations, values, findings=findings, units=units)
    if position:
        medians = pd.DataFrame(position).groupby(stations.codes).median()
        readings.places[list(position)] = medians.to_numpy()
    readings.pressure_may_be_reduced = may_be_reduced
    if "time" in columns and re.search("start|begin", columns["time"].header, re.IGNORECASE):
        readings.attrs["stamps"] = "start"
    return readings


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text.replace("º", "°")).split())


def _listed(headers: list[str]) -> str:
    return ", ".join(repr(header[:40]) for header in headers[:30]) + (" ..." if len(headers) > 30 else "")


def _require_time(table: pd.DataFrame, columns: dict[str, Column]) -> None:
    """Where no header names the time, it is the first column that holds dates."""
    if {"time", "date"} & set(columns) or set(TIME_PARTS[:3]) <= set(columns):
        return
    for position, (header, cells) in enumerate(table.iloc[:20].items()):
        if (
            cells.dtype.kind not in "fiu"
            and np.mean([looks_like_date(str(cell)) for cell in cells] or 0) > 0.5
        ):
            for name in [name for name, column in columns.items() if column.position == position]:
                del columns[name]
            columns["time"] = Column(position, str(header), None)
            return
    raise RainaheadError(
        f"none of its columns ({_listed(list(table.columns))}) is known to hold the time. "
        'Name it, like --column time="Logged at".'
    )


def _stations(table: pd.DataFrame, column: Column | None, notes: list[str]) -> pd.Categorical:
    unnamed = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [""])
    if column is None:
        return unnamed
    codes, cells = pd.factorize(table.iloc[:, column.position], use_na_sentinel=False)
    if column.rank == 2 and len(cells) > max(0.6 * len(table), 1):
        notes.append(f"Took {column.header!r} to number the rows, and not to name stations.")
        return unnamed
    names = [
        "" if pd.isna(cell) else f"{cell:.15g}" if isinstance(cell, float) else _tidied(str(cell))
        for cell in cells
    ]
    merged, distinct = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(merged[codes], distinct)


def _times(
    table: pd.DataFrame,
    columns: dict[str, Column],
    stations: pd.Categorical,
    options: ReadOptions,
    decimal: str,
    findings: Findings,
) -> np.ndarray:
    cells = {
        name: table.iloc[:, c.position] for name, c in columns.items() if name in LABELS and name != "station"
    }
    times = utc_times(cells, stations.codes, options, findings, decimal=decimal)
    lost = table[np.isnat(times)].replace(r"^\s*$", np.nan, regex=True).dropna(how="all")
    if len(lost):
        example = " ".join(str(lost.iloc[0, columns[name].position]) for name in cells)[:60]
        if len(lost) > max(0.05 * len(table), 12) or np.isnat(times).all():
            raise RainaheadError(
                f"{len(lost)} of its {len(table)} rows have no readable time, like {example!r}. "
                "Give their layout with --time-format, in codes like %Y, %m, %d, %H and %M, "
                "or their column with --column time=HEADER."
            )
        findings.notes.append(
            f"Dropped {len(lost)} rows whose time is unreadable or ambiguous, like {example!r}."
        )
    if np.isnat(times).all():
        raise RainaheadError("it has a header but no rows of data. Export it again.")
    return times


def _in_order(times: np.ndarray, stations: np.ndarray) -> np.ndarray | None:
    """The rows that have a time, by station and time; None if they already are."""
    timed = ~np.isnat(times)
    turn = np.diff(stations.astype(np.int64))
    if timed.all() and ((turn > 0) | ((turn == 0) & (times[1:] >= times[:-1]))).all():
        return None
    order = np.lexsort((times.view(np.int64), stations))
    return order[timed[order]]


def _numbers(
    table: pd.DataFrame, columns: dict[str, Column], decimal: str, notes: list[str]
) -> tuple[dict[str, Column], dict[str, np.ndarray]]:
    measured, values = {}, {}
    for name, column in columns.items():
        if name in LABELS:
            continue
        numbers = numbers_in(
            table.iloc[:, column.position], decimal=decimal, compass=name == "wind_direction"
        )
        values[name] = numbers.values
        if numbers.units and are_units_of(name, numbers.units):
            column = replace(column, units=numbers.units)
        elif numbers.units and name in ("latitude", "longitude") and numbers.units[-1] in "nsew":
            values[name] = np.abs(numbers.values) * (-1 if numbers.units[-1] in "sw" else 1)
        measured[name] = column
        if numbers.unreadable:
            notes.append(
                f"{column.header!r}: {numbers.unreadable} cells that are no numbers became missing, "
                f"like {numbers.example!r}."
            )
    return measured, values


def _settle_pressure(values: dict[str, np.ndarray], columns: dict[str, Column], notes: list[str]) -> bool:
    """Whether `pressure` might be reduced to sea level. A barometer far below any such value is not."""
    if "pressure" in values:
        values.pop("sea_level_pressure", None)
        return columns["pressure"].rank > 0 and columns["pressure"].form != "station"
    reduced = values.get("sea_level_pressure", np.array([]))
    if 2 * ((reduced > 30_000) & (reduced < _LOWEST_SEA_LEVEL_PA)).sum() > np.isfinite(reduced).sum():
        values["pressure"] = values.pop("sea_level_pressure")
        notes.append("Took the barometer for the station's own pressure, as it is too low for sea level.")
    return False


def _passed_through(
    table: pd.DataFrame, columns: dict[str, Column], decimal: str, notes: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    taken = {column.position for column in columns.values()}
    values: dict[str, np.ndarray] = {}
    units, about_rain = {}, []
    for position, (label, cells) in enumerate(table.items()):
        header = str(label)
        meaning, key = meaning_of(header), squashed(without_units(header))
        if position in taken or meaning or _BOOKKEEPING.fullmatch(key) or cells.dtype.kind in "mM":
            if position not in taken and meaning and meaning.variable not in LABELS:
                notes.append(f"Left out {header!r}, which is not the column chosen for {meaning.variable}.")
            continue
        numbers = numbers_in(cells, decimal=decimal)
        if numbers.unreadable >= np.isfinite(numbers.values).sum():
            continue
        if _ABOUT_RAIN.search(key):
            about_rain.append(header)
            continue
        name = re.sub(r"\W+", "_", without_units(header).lower()).strip("_")
        while name in _TAKEN or name in values or name.startswith("position_"):
            name = f"other_{name}"
        values[name] = numbers.values
        if said := units_in(header) or numbers.units:
            units[name] = said
    if about_rain:
        notes.append(f"Left out {_listed(about_rain)}. If one is the rain, give --column rain=HEADER:UNITS.")
    return values, units


def _moves(position: dict[str, np.ndarray], stations: pd.Categorical) -> dict[str, np.ndarray]:
    """Positions that keep changing are a receiver's own estimates."""
    if not {"latitude", "longitude"} <= set(position):
        return {}
    same_station = np.diff(stations.codes) == 0
    if ((np.abs(np.diff(position["latitude"])) > 0) & same_station).sum() <= 0.1 * same_station.sum():
        return {}
    height = position.get("ellipsoidal_height", position.get("height", np.full(len(stations), np.nan)))
    return positions_mm(position["latitude"], position["longitude"], height)
