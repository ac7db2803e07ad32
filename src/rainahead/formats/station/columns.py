"""Which column of a table holds which variable: by its header, unless --column says."""

import re
from dataclasses import dataclass

from rainahead.formats.options import ReadOptions
from rainahead.formats.station.headers import (
    NAMES,
    are_units_of,
    meaning_of,
    squashed,
    units_in,
    without_units,
)
from rainahead.runtime.errors import RainaheadError

_CHOICES = [name for name in NAMES if name != "rain_counter"]


@dataclass(frozen=True)
class Column:
    position: int
    header: str
    units: str | None
    rank: int = 0
    chosen: bool = False
    """Named by the user, who is then not second-guessed."""
    form: str | None = None
    """`counter` or `amount`, where the user has said which."""


def requests(options: ReadOptions) -> dict[str, str]:
    if unknown := [name for name in options.column if name not in _CHOICES]:
        raise RainaheadError(f"--column knows no {unknown[0]!r}. It knows: {', '.join(_CHOICES)}.")
    return ({"rain": options.variable} if options.variable else {}) | options.column


def assign_columns(headers: list[str], options: ReadOptions) -> dict[str, Column]:
    chosen = {
        variable: column
        for variable, request in requests(options).items()
        if (column := requested(variable, request, headers))
    }
    taken = {column.position for column in chosen.values()}
    candidates: dict[str, list[Column]] = {}
    for position, header in enumerate(headers):
        if position not in taken and (meaning := meaning_of(header)) and meaning.variable not in chosen:
            column = Column(position, header, meaning.units, meaning.rank)
            candidates.setdefault(meaning.variable, []).append(column)
    if "rain" in chosen or "rain" in candidates:
        candidates.pop("rain_counter", None)
    return {variable: _best(variable, columns) for variable, columns in candidates.items()} | chosen


def requested(variable: str, request: str, headers: list[str]) -> Column | None:
    """The column that HEADER[:UNITS][:counter|amount] means; None if this table has no such header."""
    name, form = request, None
    if match := re.fullmatch(r"(.*):\s*(counter|amount)\s*", request, re.IGNORECASE):
        name, form = match[1], match[2].lower()
    readings = [(name, ""), name.rpartition(":")[::2]]
    for name, units in readings:
        position = _position(name, headers) if units or ":" not in name else _exactly(name, headers)
        if position is None:
            continue
        header, units = headers[position], units.strip()
        if units and not are_units_of(variable, units):
            raise RainaheadError(
                f"{units!r} in --column {variable}={request!r} are no known units of {variable}."
            )
        return Column(position, header, units or _own_units(variable, header), chosen=True, form=form)
    return None


def _exactly(name: str, headers: list[str]) -> int | None:
    return next((n for n, header in enumerate(headers) if header.casefold() == name.strip().casefold()), None)


def _position(name: str, headers: list[str]) -> int | None:
    if (position := _exactly(name, headers)) is not None or not (key := squashed(name)):
        return position
    for keys in ([squashed(h) for h in headers], [squashed(without_units(h)) for h in headers]):
        if keys.count(key) == 1:
            return keys.index(key)
    return None


def _own_units(variable: str, header: str) -> str | None:
    meaning = meaning_of(header)
    spellings = [meaning and meaning.units, units_in(header), *re.findall(r"[\s_]([a-zA-Z/%°]+)$", header)]
    return next((units for units in spellings if units and are_units_of(variable, units)), None)


def _best(variable: str, columns: list[Column]) -> Column:
    """Of a value logged in two units, like Rain (mm) and Rain (in), the first."""
    columns = sorted(columns, key=lambda column: (column.rank, column.units is None))
    best = columns[0]
    for other in columns[1:]:
        if (other.rank, other.units) == (best.rank, best.units) and variable != "station":
            name = variable.removesuffix("_counter")
            raise RainaheadError(
                f"columns {best.header!r} and {other.header!r} could both be the {name}. "
                f'Pick one, like --column {name}="{best.header}".'
            )
    return best
