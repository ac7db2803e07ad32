"""What a table's columns of rain are: amounts, a counter, a rate or a peak, and in which units."""

from collections.abc import Mapping

import numpy as np

from rainahead.data.units import RainUnits, require_rain_units
from rainahead.formats.options import ReadOptions
from rainahead.formats.station.columns import Column, example_of
from rainahead.formats.station.headers import RAIN_NAMES, meaning_of
from rainahead.formats.station.readings import Findings
from rainahead.runtime.errors import RainaheadError

_RATES = ("rain_rate", "rain_peak")


def rain_in_our_units(
    columns: Mapping[str, Column],
    values: Mapping[str, np.ndarray],
    options: ReadOptions,
    findings: Findings,
    *,
    imperial: bool,
) -> dict[str, np.ndarray]:
    """The first column is the rain. Beside amounts, a logger's rate is the highest of the interval."""
    if not (names := [name for name in RAIN_NAMES if name in columns]):
        return {}
    name, *others = names
    column, depth = columns[name], "in" if imperial else "mm"
    example = f"{depth}/h" if name in _RATES else depth
    units = units_of_rain(f"column {column.header!r}", column.units, values[name], options, findings, example)
    if name in _RATES:
        form = name
    else:
        form = "rain_rate" if units.kind == "rate" else _amount_or_counter(column, values[name], findings)
    converted = {form: values[name] * units.scale}
    if others:
        peak = columns[others[-1]]
        if peak.units or units.kind == "amount" or options.units:
            scale = require_rain_units(peak.units).scale if peak.units else units.scale
            converted["rain_peak"] = values[others[-1]] * scale
            if others == ["rain_rate"]:
                findings.notes.append(f"Took {peak.header!r} for the highest rate in each interval.")
        else:
            remedy = example_of(others[-1], peak, f"{depth}/h")
            findings.notes.append(
                f"Left out {peak.header!r}, which names no units. To use it, give {remedy}."
            )
    return converted


def units_of_rain(
    what: str, stated: str | None, values: np.ndarray, options: ReadOptions, findings: Findings, example: str
) -> RainUnits:
    """Those that the source states, or else those of the option. Rain that is all missing needs none."""
    if options.units is None:
        if stated is None and np.isfinite(values).any():
            meant = "a rate" if "/" in example else "the amount in each row"
            others = ", ".join(units for units in ("mm", "0.1mm", "in", "mm/h", "in/h") if units != example)
            findings.questions["units of rain"] = (
                f'{what} names no units. Give --units "{example}" if it is {meant} in {example}, or '
                f"others, like {others}."
            )
        return require_rain_units(stated or example)
    given = require_rain_units(options.units)
    if given.kind == "reflectivity":
        raise RainaheadError(f"a gauge does not measure {options.units}. Give --units like mm or mm/h.")
    own = require_rain_units(stated) if stated else given
    if given.agrees_with(own):
        findings.used.add("units")
        return own
    return given if findings.overrides(options, "units", f"{what} is in {stated}") else own


def _amount_or_counter(column: Column, values: np.ndarray, findings: Findings) -> str:
    if column.form in ("counter", "amount"):
        return f"rain_{column.form}"
    meaning = meaning_of(column.header)
    said_counter = bool(meaning and meaning.variable == "rain_counter") or "counter" in column.header.lower()
    counts = _behaves_like_counter(values, is_suspect="total" in column.header.lower())
    if counts is not None and counts != said_counter:
        forms = ("counter", "amount") if counts else ("amount", "counter")
        offers = " or ".join(example_of("rain", column, form) for form in forms)
        findings.questions[f"form of {column.header}"] = (
            f"column {column.header!r} is named like {'a counter' if said_counter else 'rain per interval'}, "
            f"but its values {'add up like a counter' if counts else 'keep falling back'}. Give {offers}."
        )
    if said_counter:
        findings.notes.append(f"Took {column.header!r} for a counter, whose rise is the rain.")
    return "rain_counter" if said_counter else "rain_amount"


def _behaves_like_counter(values: np.ndarray, *, is_suspect: bool) -> bool | None:
    """A counter holds its level when rain stops. None where too little fell to tell."""
    known = values[(values >= 0) & np.isfinite(values)]
    wet = known[:-1] > 0.005
    before, after = known[:-1][wet], known[1:][wet]
    if is_suspect and len(before) > 2 and (after >= before).all():
        return True
    if len(before) < 20:
        return None
    resets, dips = (after < 0.5 * before).mean(), ((after < 0.99 * before) & (after >= 0.5 * before)).mean()
    if resets + dips > 0.2:
        return False
    is_flat = (after == before).mean() > 0.3 or resets + dips == 0
    has_risen = (after > before).sum() > 1 or np.median(before) > 20
    return True if resets + dips < 0.1 and dips <= resets / 4 + 0.001 and is_flat and has_risen else None
