"""Stations as the CSV that `prepare` writes: a plain table, whose last column keeps what a table cannot."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import DIMENSIONS, UNITS, Observations
from rainahead.data.unplaced import UNPLACED
from rainahead.data.windows import BORROWED_RAIN
from rainahead.formats.grid.projections import plain_attrs
from rainahead.formats.prepared import VERSION, VERSION_KEY, check_version
from rainahead.formats.writers.tables import shortest_decimals, spreadsheet_text, write_quoted
from rainahead.runtime.errors import RainaheadError

HEADER_COLUMN = "rainahead_header"
_SUFFIXES = {"mm h-1": "_mmh", "K": "_k", "Pa": "_pa", "%": "_pct", "m s-1": "_ms", "mm": "_mm"}


def write_table(record: Observations, path: Path) -> None:
    stations = [str(name) for name in record["station"].values]
    places = [
        name for name, values in record.coords.items() if values.dims == ("station",) and name != "station"
    ]
    series = [*record.data_vars, *(name for name in UNPLACED if name in record.coords)]
    columns = {
        name: spreadsheet_text(
            f"{name}{_SUFFIXES.get(UNITS.get(str(name)) or record[name].attrs.get('units', ''), '')}"
        )
        for name in (*series, *places)
    }
    table = record.to_dataframe(("station", "time"))[list(columns)].rename(columns=columns)
    for name in series:
        table[columns[name]] = shortest_decimals(table[columns[name]].to_numpy())
    stamps = np.datetime_as_string(record["time"].values, unit="s", timezone="UTC")
    table.insert(0, "time", np.tile(stamps, len(stations)))
    table.insert(1, "station", np.repeat(stations, len(stamps)))
    header = {
        VERSION_KEY: VERSION,
        "attrs": plain_attrs(record.attrs),
        "rows": len(table),
        "stations": stations,
        "places": {name: [record[name].values.tolist(), plain_attrs(record[name].attrs)] for name in places},
        "variables": {name: [columns[name], plain_attrs(record[name].attrs)] for name in series},
    }
    table[HEADER_COLUMN] = [json.dumps(header), *[""] * (len(table) - 1)]
    write_quoted(table, path)


def is_prepared_table(head: bytes) -> bool:
    """Once a spreadsheet has saved it, it is a table like any other, unless it needs its header."""
    text = head.replace(b"\0", b"").decode(errors="ignore").lower()
    if not (version := re.search(rf"{VERSION_KEY}\W+(\d+)", text)):
        return False
    check_version({VERSION_KEY: version[1]})
    spans = set(re.findall(r'"(?:step|interval)"+: "+(\w+)', text))
    needs_header = BORROWED_RAIN in text or len(spans) > 1
    return needs_header or bool(re.match(rf'\ufeff?"time","station",.*"{HEADER_COLUMN}"\n', text))


def read_table(path: Path) -> xr.Dataset:
    try:
        return _read(path)
    except (ValueError, KeyError, TypeError) as error:
        # Read as any table, it would lose marks such as that its rain is borrowed.
        raise RainaheadError(
            f"it is cut off, or was changed after `prepare` wrote it ({str(error)[:80]}). Prepare it again, "
            f"or remove the column {HEADER_COLUMN} to read it as any other table."
        ) from error


def _read(path: Path) -> xr.Dataset:
    text = dict.fromkeys(("time", "station", HEADER_COLUMN), str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""]).dropna(how="all")
    (entry,) = table[HEADER_COLUMN].dropna().unique()
    header = json.loads(entry)
    check_version(header)
    shown = list(map(spreadsheet_text, header["stations"]))
    if len(table) != header["rows"] or set(table["station"]) != set(shown):
        raise ValueError("its rows are not those that were written")
    lines = path.read_text(encoding="utf-8-sig").rstrip().splitlines()
    if len(next(csv.reader(lines[-1:]))) < table.shape[1]:
        raise ValueError("its last row is incomplete")
    table["time"] = pd.to_datetime(table["time"], format="%Y-%m-%dT%H:%M:%SZ").dt.as_unit("ns")
    columns = [column for column, _ in header["variables"].values()]
    wide = table.pivot(index="time", columns="station", values=columns)
    variables = {
        name: (DIMENSIONS["station"], wide[column].reindex(columns=shown).to_numpy(np.float32), attrs)
        for name, (column, attrs) in header["variables"].items()
    }
    places = {name: ("station", values, attrs) for name, (values, attrs) in header["places"].items()}
    coords = {"time": wide.index.to_numpy(), "station": header["stations"], **places}
    return xr.Dataset(variables, coords, header["attrs"]).set_coords(set(UNPLACED) & set(variables))
