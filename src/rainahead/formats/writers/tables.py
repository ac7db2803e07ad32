"""CSV and JSON for stations and points."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.forecast import FORMAT_VERSION, Forecast
from rainahead.data.observations import notes_of
from rainahead.formats.writers.contents import (
    UNITS,
    bands_of,
    inputs_at,
    issue_time_of,
    lead_minutes,
    quantities_of,
)

_PLACE = ("latitude", "longitude", "height")


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet shows as text: an apostrophe goes before what would start a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def write_quoted(table: pd.DataFrame, path: Path) -> None:
    """CSV that is safe in a spreadsheet. Text is quoted, so that a split at semicolons finds no formula."""
    texts = table.select_dtypes(exclude=["number", "bool", "datetime"]).map(
        spreadsheet_text, na_action="ignore"
    )
    shown = table.assign(**texts).rename(columns=spreadsheet_text)
    text = shown.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    # Excel takes other letters for UTF-8 only after a byte order mark.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def iso_time(instant: pd.Timestamp) -> str:
    return f"{instant:%Y-%m-%dT%H:%M:%SZ}"


def write_csv(forecast: Forecast, path: Path) -> None:
    """One row for each station and valid time. An empty cell is unknown."""
    stations, leads = forecast.sizes["station"], forecast.sizes["time"]
    columns: dict[str, Any] = {
        "station": np.repeat(forecast["station"].values.astype(str), leads),
        **{name: np.repeat(forecast[name].values, leads) for name in _PLACE if name in forecast.coords},
        "issue_time": iso_time(issue_time_of(forecast)),
        "time": np.tile(_valid_times(forecast), stations),
        "lead_min": np.tile(lead_minutes(forecast), stations),
    }
    for band in bands_of(forecast):
        spread = band.values.variable.set_dims({"station": stations, "time": leads})
        columns[band.name] = shortest_decimals(spread.values).ravel()
    columns["model"] = forecast.attrs.get("model", "")
    if any(inputs := [inputs_at(forecast.isel(station=number)) for number in range(stations)]):
        columns["inputs"] = np.repeat(inputs, leads)
    write_quoted(pd.DataFrame(columns), path)


def write_json(forecast: Forecast, path: Path) -> None:
    path.write_text(json.dumps(as_json(forecast), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def as_json(forecast: Forecast) -> dict[str, Any]:
    """A forecast for stations in plain Python. None is unknown."""
    return {
        "format_version": FORMAT_VERSION,
        "model": forecast.attrs.get("model"),
        "issue_time": iso_time(issue_time_of(forecast)),
        "notes": notes_of(forecast),
        "units": {quantity: UNITS[quantity] for quantity in quantities_of(forecast)},
        "stations": [_station(forecast.isel(station=number)) for number in range(forecast.sizes["station"])],
    }


def _station(station: Forecast) -> dict[str, Any]:
    rows: list[dict[str, Any]] = [
        {"time": time, "lead_min": minutes}
        for time, minutes in zip(_valid_times(station), lead_minutes(station), strict=True)
    ]
    entry: dict[str, Any] = {"station": str(station["station"].values)}
    entry |= {name: _plain(station[name]) for name in _PLACE if name in station.coords}
    if inputs := inputs_at(station):
        entry["inputs"] = inputs
    for name, variable in station.data_vars.items():
        if "time" not in variable.dims:
            entry[str(name)] = _plain(variable)
            continue
        by_time = variable.transpose("time", ...)
        keys = (
            [f"{limit:.12g}" for limit in station[by_time.dims[1]].values]
            if "probability" in str(name)
            else []
        )
        for row, value in zip(rows, _plain(by_time), strict=True):
            row[str(name)] = dict(zip(keys, value, strict=True)) if keys else value
    return entry | {"forecasts": rows}


def _valid_times(forecast: Forecast) -> list[str]:
    return [iso_time(time) for time in pd.DatetimeIndex(forecast["time"].values)]


def shortest_decimals(values: np.ndarray) -> np.ndarray:
    """The shortest decimals that give the same float32: 0.1, not 0.10000000149."""
    return values.astype(str).astype(np.float64)


def _plain(variable: xr.DataArray) -> Any:
    numbers = shortest_decimals(variable.values)
    return np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)).tolist()
