"""A table of points: a row for each, with its name, latitude and longitude."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import shapely

from rainahead.data.places import Places
from rainahead.data.points import format_point, parse_degrees
from rainahead.formats.places.features import check_count, make_places
from rainahead.runtime.errors import RainaheadError, import_extra

Rows = Sequence[Sequence[str]]
_SEPARATORS = (",", ";", "\t", "|")
_UNITS = "(dd|deg|degrees?|decimal|wgs84|north|east|[ne])*"
_AXES = (
    re.compile(f"(lat|latitude|latitud|latitudine|breite|breitengrad){_UNITS}"),
    re.compile(f"(lon|long|lng|longitude|longitud|longitudine|länge|laenge|längengrad){_UNITS}"),
)
_NO_HEADER = (
    "it has no header with latitude and longitude. Give columns like name,latitude,longitude, in degrees."
)


def read_text_table(path: Path, field: str | None) -> Places:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise RainaheadError("it is not UTF-8 text. Save it as CSV in UTF-8.") from None
    for separator in _SEPARATORS:
        rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
        if any(map(_axes_in, rows)):
            return _read_rows(rows, field)
    raise RainaheadError(_NO_HEADER)


def read_spreadsheet(path: Path, field: str | None) -> Places:
    import_extra("python_calamine", extra="tables", purpose="Reading spreadsheets")
    sheets = pd.read_excel(path, None, header=None, engine="calamine", dtype=str, keep_default_na=False)
    tables = {name: rows for name in sheets if any(map(_axes_in, rows := sheets[name].to_numpy().tolist()))}
    if len(tables) > 1:
        raise RainaheadError(f"the sheets {', '.join(tables)} all hold places. Save one of them by itself.")
    return _read_rows(next(iter(tables.values()), []), field)


def read_frame(frame: pd.DataFrame) -> Places:
    table = (
        frame if pd.api.types.is_integer_dtype(frame.index) and not frame.index.name else frame.reset_index()
    )
    cells = table.astype(object).where(table.notna(), "").astype(str)
    return _read_rows([list(map(str, table.columns)), *cells.to_numpy().tolist()], None)


def _is_unit(cell: str) -> bool:
    return bool(cell and re.fullmatch(_UNITS, _word(cell)))


def _word(cell: str) -> str:
    return re.sub(r"[\W_º]", "", cell.casefold())


def _axes_in(row: Sequence[str]) -> list[int] | None:
    """The columns of latitude and longitude, if this is the header."""
    words = list(map(_word, row))
    found = [[n for n, word in enumerate(words) if axis.fullmatch(word)] for axis in _AXES]
    if all(found) and max(map(len, found)) > 1:
        raise RainaheadError("it has several columns of latitude or of longitude. Keep one of each.")
    return [columns[0] for columns in found] if all(found) else None


def _read_rows(rows: Rows, field: str | None) -> Places:
    top, axes = next(((n, axes) for n, row in enumerate(rows) if (axes := _axes_in(row))), (0, None))
    if axes is None:
        raise RainaheadError(_NO_HEADER)
    header = [cell.strip() for cell in rows[top]]
    width = max(n for n, cell in enumerate(header) if cell) + 1
    body, positions = [], []
    for line, given in enumerate(rows[top + 1 :], top + 2):
        row = [cell.strip() for cell in given] + [""] * (width - len(given))
        if not any(row) or row[:width] == header[:width] or (row[0].startswith("#") and not row[axes[0]]):
            continue
        if line == top + 2 and all(_is_unit(row[n]) for n in axes):
            continue
        if any(row[width:]):
            raise RainaheadError(
                f"row {line} has more cells than the header. With decimal commas, or commas in a name, "
                "save it with semicolons between the cells."
            )
        latitude, longitude = (row[n].replace(",", ".") for n in axes)
        if (position := parse_degrees(f"{latitude};{longitude}")) is None:
            raise RainaheadError(
                f"row {line} has the latitude {row[axes[0]]!r} and the longitude {row[axes[1]]!r}. "
                "Give both in degrees, like 47.37 and 8.54, or remove the row."
            )
        body.append(row)
        positions.append(position)
    check_count(len(body))
    fields = {header[n]: [row[n] for row in body] for n in range(width) if n not in axes}
    fields = {key: cells for key, cells in fields.items() if any(cells)}
    return make_places(
        shapely.points([position[::-1] for position in positions]),
        fields or {"name": [format_point(*position) for position in positions]},
        field=field,
    )
