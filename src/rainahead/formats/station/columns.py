"""Which column of a table holds which variable: by its header, unless --column says."""

import re
from dataclasses import dataclass

from rainahead.data.units import rain_units
from rainahead.formats.options import ReadOptions
from rainahead.formats.station.headers import (
    NAMES,
    are_units_of,
    meaning_of,
    squashed,
    units_in,
    without_units,
)
from rainahead.formats.station.readings import Findings
from rainahead.runtime.errors import RainaheadError

_CHOICES = [name for name in NAMES if name != "rain_counter"]
_NO_COLUMN = "none"


@dataclass(frozen=True)
class Column:
    position: int
    header: str
    units: str | None
    rank: int = 0
    form: str | None = None
    """Rain's `counter` or `amount`, or pressure's `station`, where the user has said which."""


def requests(options: ReadOptions) -> dict[str, str]:
    if unknown := [name for name in options.column if name not in _CHOICES]:
        raise RainaheadError(f"--column knows no {unknown[0]!r}. It knows: {', '.join(_CHOICES)}.")
    return ({"rain": options.variable} if options.variable else {}) | options.column


def example_of(variable: str, column: Column, *details: str) -> str:
    """The option that picks this column, with its units or form."""
    header = without_units(column.header) if column.units is None else column.header
    return f'--column {variable.removesuffix("_counter")}="{":".join([header or column.header, *details])}"'


def assign_columns(headers: list[str], options: ReadOptions, findings: Findings) -> dict[str, Column]:
    asked = requests(options)
    chosen = {
        variable: column
        for variable, request in asked.items()
        if (column := requested(variable, request, headers))
    }
    for variable, column in chosen.items():
        if column.units and (own := _own_units(variable, column.header)) and own != column.units:
            findings.notes.append(f"Took {column.header!r} to be in {column.units}, as was given.")
    left_out = {variable for variable, request in asked.items() if request.lower() == _NO_COLUMN}
    taken = {column.position for column in chosen.values()}
    candidates: dict[str, list[Column]] = {}
    for position, header in enumerate(headers):
        if position not in taken and (meaning := meaning_of(header)) and meaning.variable not in chosen:
            column = Column(position, header, meaning.units, meaning.rank)
            candidates.setdefault(meaning.variable, []).append(column)
    if "rain" in chosen or "rain" in candidates:
        candidates.pop("rain_counter", None)
    findings.named_columns |= left_out | set(chosen)
    found = {
        name: _best(name, columns, findings) for name, columns in candidates.items() if name not in left_out
    }
    return found | chosen


def requested(variable: str, request: str, headers: list[str]) -> Column | None:
    """The column that HEADER[:UNITS][:FORM] means; None if this table has no such header."""
    name, form = request, None
    if match := re.fullmatch(r"(.*):\s*(counter|amount|station)\s*", request, re.IGNORECASE):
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
        if variable == "rain" and form is None and _is_rate_as_amount(header, units):
            raise RainaheadError(
                f'column {header!r} is named like a rate. Give --column rain="{name}:{units}/h" if it is '
                f'one, or --column rain="{name}:{units}:amount" if it is the amount in each row.'
            )
        # Naming a column as the pressure, with no units to add, can only mean that it is the station's.
        form = "station" if variable == "pressure" and not units else form
        own = meaning_of(header)
        rank = own.rank if own and own.variable == variable == "pressure" else 0
        return Column(position, header, units or _own_units(variable, header), rank, form)
    return None


def _is_rate_as_amount(header: str, units: str) -> bool:
    meaning, given = meaning_of(header), rain_units(units)
    return bool(meaning and meaning.variable == "rain_rate" and given and given.kind == "amount")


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


def _best(variable: str, columns: list[Column], findings: Findings) -> Column:
    """Of a value logged in two units, like Rain (mm) and Rain (in), the first."""
    columns = sorted(columns, key=lambda column: (column.rank, column.units is None))
    best = columns[0]
    for other in columns[1:]:
        if (other.rank, other.units) == (best.rank, best.units) and variable != "station":
            findings.questions[f"column of {variable}"] = (
                f"columns {best.header!r} and {other.header!r} could both be the {variable}. "
                f"Give {example_of(variable, best)} or {example_of(variable, other)}."
            )
    return best
