"""How the content of a data file proves that Rainahead wrote it, and as what."""

import csv
import json
import warnings
from collections.abc import Collection
from pathlib import Path

from rainahead.formats.forecasts import open_undecoded
from rainahead.formats.prepared import VERSION_KEY, is_forecast
from rainahead.formats.prepared_table import HEADER_COLUMN
from rainahead.runtime.outputs import OutputKind

_LONGEST_HEADER = 1 << 20


def first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as text:
        return text.readline(_LONGEST_HEADER).rstrip()


def is_own_table(path: Path, columns: Collection[str]) -> bool:
    """Whether it has these columns, quoted as we write them. A copy that a user edited and saved has not."""
    line = first_line(path)
    header = next(csv.reader([line]))
    return set(columns) <= set(header) and line.startswith(f'"{header[0]}","') and bool(header[0])


def _is_forecast(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return is_own_table(path, ("station", "issue_time", "time", "lead_min", "model"))
    if suffix == ".json":
        return {"format_version", "model", "issue_time", "stations"} <= json.loads(path.read_bytes()).keys()
    if suffix in (".tif", ".tiff"):
        import rasterio

        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as image:
            return is_forecast(image.tags()) and "issue_time" in image.tags()
    with open_undecoded(path) as stored:
        return is_forecast(stored.attrs) and "format_version" in stored.attrs


def _is_prepared(path: Path) -> bool:
    if path.suffix.lower() == ".csv":
        return is_own_table(path, ("time", "station", HEADER_COLUMN))
    with open_undecoded(path) as stored:
        return VERSION_KEY in stored.attrs


FORECAST = OutputKind("a forecast", _is_forecast)
PREPARED = OutputKind("prepared data", _is_prepared)
