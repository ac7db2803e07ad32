"""Tell a station file's format by its content, and read it."""

import gzip
import re
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.formats.input_file import blaming
from rainahead.formats.options import ReadOptions
from rainahead.formats.station import loggers, objects, solutions, suominet
from rainahead.formats.station.cost716 import read_cost716
from rainahead.formats.station.delimited import read_delimited, read_spreadsheet
from rainahead.formats.station.readings import Readings
from rainahead.formats.station.rinex_met import read_rinex_met
from rainahead.formats.station.sinex import read_sinex
from rainahead.runtime.errors import RainaheadError, import_extra

StationSource: TypeAlias = Path | pd.DataFrame | xr.Dataset


def read_source(source: StationSource, options: ReadOptions) -> list[Readings]:
    """Readings whose rows all have a time. Errors name the source."""
    if isinstance(source, pd.DataFrame):
        label = "The DataFrame"
    elif isinstance(source, xr.Dataset):
        label = Path(source.encoding.get("source", "The Dataset")).name
    else:
        label = source.name
    with blaming(label), np.errstate(all="ignore"):
        parts = [_timed(part) for part in _read(source, options)]
    return [replace(part, source=f"{part.source} in {label}" if part.source else label) for part in parts]


def _read(source: StationSource, options: ReadOptions) -> list[Readings]:
    if isinstance(source, pd.DataFrame):
        return [objects.read_frame(source, objects.with_utc(source, options))]
    if isinstance(source, xr.Dataset):
        return [objects.read_dataset(source, options)]
    with source.open("rb") as stream:
        magic = stream.read(16)
    if magic.startswith(b"SQLite format 3"):
        return loggers.read_weewx(source, options)
    if magic.startswith(b"PAR1"):
        import_extra("pyarrow", extra="tables", purpose="Reading Parquet")
        return [objects.read_frame(pd.read_parquet(source), options)]
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_spreadsheet(source, options)
    if magic.startswith((b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05")):
        return [
            objects.read_dataset(xr.load_dataset(source, engine="netcdf4", decode_timedelta=False), options)
        ]
    opener = gzip.open if magic.startswith(b"\x1f\x8b") else open
    with opener(source, "rt", encoding="utf-8-sig", errors="replace") as text:
        return _read_text(text.read(), source.name, options)


def _read_text(text: str, name: str, options: ReadOptions) -> list[Readings]:
    head = text[:4096]
    if not text.strip():
        raise RainaheadError("it is empty. Export or download it again, or remove it.")
    if head.count("\x00") > len(head) // 10:
        raise RainaheadError(
            "it is in no known format, and it is not UTF-8 text. Save a table as CSV in UTF-8."
        )
    if head.startswith("%=TRO"):
        return [read_sinex(text)]
    if re.search(r"(?m)^COST-716", head):
        return [read_cost716(text)]
    if "RINEX VERS" in head[:90]:
        if not head[20:].upper().startswith("M"):
            raise RainaheadError(
                "it is RINEX without weather. To get delays from observations, run rainahead ppp."
            )
        return [read_rinex_met(text)]
    if re.match(r"\$(POS|CLK|TROP),", head):
        return [solutions.read_rtklib(text, settle=options.settle)]
    if re.match(r" *epoch\| *Observation time\| *ZTD", head):
        return [solutions.read_mg_app(text, settle=options.settle)]
    if suominet.is_suominet(head):
        return [suominet.read_suominet(text, name, units=options.units)]
    if loggers.is_weatherlink(head):
        return loggers.read_weatherlink(text, options)
    return read_delimited(text.replace("\x00", ""), options)  # what a power cut leaves on a logger's card


def _timed(readings: Readings) -> Readings:
    timed = readings.rows["time"].notna()
    if not (timed.any() and readings.variables):
        raise RainaheadError("it holds no values with a readable time. Export or download it again.")
    if timed.all():
        return readings
    note = f"Dropped {(~timed).sum()} rows whose time is unreadable."
    return replace(readings, rows=readings.rows[timed], notes=[*readings.notes, note])
