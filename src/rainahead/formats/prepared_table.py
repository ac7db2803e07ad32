"""Stations as the CSV that `prepare` writes: a plain table, whose last column keeps what a table cannot."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.errors import RainaheadError
from rainahead.data.observations import DIMENSIONS, UNITS, Observations
from rainahead.formats.grid.projections import plain_attrs
from rainahead.formats.prepared import VERSION, VERSION_KEY, check_version
from rainahead.formats.writers.tables import spreadsheet_text

_MARK = "rainahead_header"
_SUFFIXES = {"mm h-1": "_mmh", "K": "_k", "Pa": "_pa", "%": "_pct", "m s-1": "_ms", "mm": "_mm"}


def write_table(record: Observations, path: Path) -> None:
    stations = [str(name) for name in record["station"].values]
    places = [
        name for name, values in record.coords.items() if values.dims == ("station",) and name != "station"
    ]
    columns = {
        name: spreadsheet_text(f"{name}{_SUFFIXES.get(UNITS.get(str(name), ''), '')}")
        for name in (*record.data_vars, *places)
    }
    table = record.to_dataframe(("station", "time"))[list(columns)].rename(columns=columns)
    for name in places:
        if record[name].dtype.kind not in "fiu":
            table[columns[name]] = table[columns[name]].astype(str).map(spreadsheet_text)
    for name in record.data_vars:  # as the shortest decimals that give the same float32
        table[columns[name]] = table[columns[name]].to_numpy().astype(str).astype(np.float64)
    stamps = np.datetime_as_string(record["time"].values, unit="s", timezone="UTC")
    table.insert(0, "time", np.tile(stamps, len(stations)))
    table.insert(1, "station", np.repeat(list(map(spreadsheet_text, stations)), len(stamps)))
    header = {
        VERSION_KEY: VERSION,
        "attrs": plain_attrs(record.attrs),
        "stations": stations,
        "places": {name: [record[name].values.tolist(), plain_attrs(record[name].attrs)] for name in places},
        "variables": {name: [columns[name], plain_attrs(record[name].attrs)] for name in record.data_vars},
    }
    table[_MARK] = [json.dumps(header), *[""] * (len(table) - 1)]
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a name either.
    is_ascii = "".join([*stations, *columns.values()]).isascii()
    table.to_csv(
        path,
        index=False,
        quoting=csv.QUOTE_NONNUMERIC,
        lineterminator="\n",
        encoding="utf-8" if is_ascii else "utf-8-sig",
    )


def is_prepared_table(head: bytes) -> bool:
    return head.partition(b"\n")[0].rstrip(b'"\r').replace(b',"', b",").endswith(f",{_MARK}".encode())


def read_table(path: Path) -> xr.Dataset:
    text = dict.fromkeys(("time", "station", _MARK), str)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    headers = table[_MARK].dropna()
    if len(headers) != 1:
        raise RainaheadError(f"the column {_MARK} must hold one entry. Prepare the file again.")
    header = json.loads(headers.iloc[0])
    check_version(header)
    if not path.read_bytes().endswith(b"\n"):
        raise EOFError("its last row is cut off")
    table = table.dropna(subset="time")
    table["time"] = (
        pd.to_datetime(table["time"], format="ISO8601", utc=True).dt.tz_localize(None).dt.as_unit("ns")
    )
    shown = list(map(spreadsheet_text, header["stations"]))
    if strangers := set(table["station"]) - set(shown):
        raise RainaheadError(
            f"station {strangers.pop()} is not in {_MARK}. Remove that column to read the table."
        )
    wide = table.pivot(
        index="time", columns="station", values=[column for column, _ in header["variables"].values()]
    )
    variables = {
        name: (DIMENSIONS["station"], wide[column].reindex(columns=shown).to_numpy(np.float32), attrs)
        for name, (column, attrs) in header["variables"].items()
    }
    places = {name: ("station", values, attrs) for name, (values, attrs) in header["places"].items()}
    coords = {"time": wide.index.to_numpy(), "station": header["stations"], **places}
    return xr.Dataset(variables, coords, header["attrs"])
