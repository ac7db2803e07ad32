"""A table's columns in our units. Where a header names none, the user is asked."""

from collections.abc import Mapping

import numpy as np

from rainahead.data.units import linear_units
from rainahead.data.variables import VARIABLES
from rainahead.formats.station.columns import Column, example_of
from rainahead.formats.station.headers import ANGLES, HEIGHT_UNITS, RAIN_NAMES, squashed
from rainahead.formats.station.readings import Findings

# By our unit, the units that loggers write, the commonest first.
_USUAL_UNITS = {
    "K": ("degC", "degF", "K"),
    "Pa": ("hPa", "Pa", "kPa", "inHg", "mmHg"),
    "m s-1": ("m/s", "km/h", "mph", "kt"),
    "mm": ("mm", "m", "cm"),
    "%": ("fraction", "%"),
    "1": ("fraction", "%", "okta"),
}
_IMPERIAL = ("in", "inh", "inhr", "inhg", "mph", "f", "degf")
_OPTIONAL = ("wind_speed", "wind_u", "wind_v", "cloud_cover", "dew_point", "mean_temperature", "zwd")
_HIGHEST_FRACTION, _HOTTEST_DEG_C = 1.1, 45


def in_our_units(
    columns: Mapping[str, Column], values: Mapping[str, np.ndarray], findings: Findings, *, imperial: bool
) -> dict[str, np.ndarray]:
    """All but the rain. `imperial` only picks the examples in a question."""
    converted = {}
    for name, column in columns.items():
        if name in RAIN_NAMES:
            continue
        if "height" in name:
            converted[name] = values[name] * HEIGHT_UNITS[squashed(column.units or "m")]
        elif name in ANGLES or not np.isfinite(values[name]).any():
            converted[name] = values[name]
        elif units := column.units or _by_convention(name, columns, values[name], findings):
            scale, offset = linear_units(units, name) or (np.nan, np.nan)
            converted[name] = values[name] * scale + offset
        elif name in _OPTIONAL:
            question = _question(name, column, values[name], imperial)
            findings.notes.append(f"Left out {column.header!r}, which names no units. {question}")
        else:
            question = _question(name, column, values[name], imperial)
            findings.questions[f"units of {column.header}"] = (
                f"column {column.header!r} names no known units. {question}"
            )
            converted[name] = np.full(len(values[name]), np.nan)
    return converted


def seems_imperial(columns: Mapping[str, Column], rain_units: str | None) -> bool:
    said = (rain_units, *(column.units for column in columns.values()))
    return any(squashed(units or "") in _IMPERIAL for units in said)


def _by_convention(
    name: str, columns: Mapping[str, Column], values: np.ndarray, findings: Findings
) -> str | None:
    """Gradients are in mm, a dew point is like the temperature, and humidity in % unless that is bone dry."""
    if name.startswith(("gradient", "jitter")):
        units = "mm"
    elif name == "humidity" and _usual_range(values)[1] > _HIGHEST_FRACTION:
        units = "%"
    elif name == "dew_point" and "temperature" in columns and columns["temperature"].units:
        units = str(columns["temperature"].units)
    else:
        return None
    findings.notes.append(f"Took {columns[name].header!r} to be in {units}, as is usual.")
    return units


def _usual_range(values: np.ndarray) -> np.ndarray:
    """Without the codes for missing values, and without spikes."""
    known = values[np.isfinite(values) & (values > -99) & (values != 9999)]
    return np.quantile(known, (0.05, 0.95), method="nearest") if known.size else np.full(2, np.nan)


def _question(name: str, column: Column, values: np.ndarray, imperial: bool) -> str:
    """It offers each of the usual units in which these values are possible, or else tenths."""
    variable, usual = VARIABLES[name], _usual_range(values)

    def fits(units: str) -> bool:
        scale, offset = linear_units(units, name) or (np.nan, np.nan)
        return not variable.is_impossible(usual * scale + offset).any()

    choices = _USUAL_UNITS[variable.units]
    fitting = list(filter(fits, choices)) or list(filter(fits, [f"0.1{choices[0]}"]))
    if imperial or (variable.units == "K" and usual[1] > _HOTTEST_DEG_C):
        fitting.sort(key=lambda units: units.lower() not in _IMPERIAL)
    offers = " or ".join(example_of(name, column, units) for units in fitting or ["UNITS"])
    return f"Most values lie from {usual[0]:g} to {usual[1]:g}. Give {offers}."
