"""Which column of a table holds which variable: by its header, unless --column says."""

import re
from dataclasses import dataclass, replace

from rainahead.data.units import rain_units
from rainahead.formats.options import ReadOptions
from rainahead.formats.station.headers import (
    NAMES,
    RAIN_TOTALS,
    are_units_of,
    bare_name,
    meaning_of,
    squashed,
    units_in,
    without_units,
)
from rainahead.formats.station.providers import UNKNOWN, Provider
from rainahead.formats.station.readings import Findings
from rainahead.runtime.errors import RainaheadError

_CHOICES = [name for name in NAMES if name not in RAIN_TOTALS[1:]]
_FORM = re.compile(r"(.*):\s*(counter|amount|tips|reports|rolling-\w+|station)\s*", re.IGNORECASE)
_NO_COLUMN = "none"


@dataclass(frozen=True)
class Column:
    position: int
    header: str
    units: str | None
    rank: int = 0
    form: str | None = None
    """One of rain's, or pressure's `station`, where the user or the provider says which."""


def requests(options: ReadOptions) -> dict[str, str]:
    if unknown := [name for name in options.column if name not in _CHOICES]:
        raise RainaheadError(f"--column knows no {unknown[0]!r}. It knows: {', '.join(_CHOICES)}.")
    return ({"rain": options.variable} if options.variable else {}) | options.column


def example_of(variable: str, column: Column, *details: str) -> str:
    """The option that picks this column, with its units or form."""
    header = without_units(column.header) if column.units is None else column.header
    name = "rain" if variable in RAIN_TOTALS else variable
    return f'--column {name}="{":".join([header or column.header, *details])}"'


def assign_columns(
    headers: list[str], options: ReadOptions, findings: Findings, provider: Provider = UNKNOWN
) -> dict[str, Column]:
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
    left_out |= set(RAIN_TOTALS) if "rain" in left_out else set()
    findings.named_columns |= left_out | set(chosen)
    taken = {column.position for column in chosen.values()}
    for variable, column in _provided(provider, headers).items():
        given = chosen.get(variable)
        if given and given.position == column.position:
            chosen[variable] = replace(
                given, units=given.units or column.units, form=given.form or column.form
            )
        elif not given and variable not in left_out and column.position not in taken:
            chosen[variable] = column
        taken.add(column.position)
    candidates: dict[str, list[Column]] = {}
    for position, header in enumerate(headers):
        if position not in taken and (meaning := meaning_of(header)) and meaning.variable not in chosen:
            column = Column(position, header, meaning.units, meaning.rank)
            candidates.setdefault(meaning.variable, []).append(column)
    for name in [name for name in RAIN_TOTALS if name in chosen or name in candidates][1:]:
        del candidates[name]
    found = {
        name: _best(name, columns, findings) for name, columns in candidates.items() if name not in left_out
    }
    return found | chosen


def _provided(provider: Provider, headers: list[str]) -> dict[str, Column]:
    """The columns that the provider's layout explains. Units in a header win over its usual ones."""
    columns = {}
    for variable, entries in provider.columns.items():
        for entry in reversed(entries.split()):
            pattern, units, form = (*entry.split(":"), "", "")[:3]
            for position, header in reversed(list(enumerate(headers))):
                if re.fullmatch(pattern, bare_name(header)):
                    own = _own_units(variable, header) or _own_units(variable, without_units(header))
                    columns[variable] = Column(position, header, own or units or None, form=form or None)
    return columns


def requested(variable: str, request: str, headers: list[str]) -> Column | None:
    """The column that HEADER[:UNITS][:FORM] means; None if this table has no such header."""
    name, form = request, None
    if match := _FORM.fullmatch(request):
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
