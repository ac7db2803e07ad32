"""A table's columns in our units: those of the header, or of the values where they leave no doubt."""

from collections.abc import Mapping

import numpy as np

from rainahead.data.units import RainUnits, linear_units, rain_units, require_rain_units
from rainahead.formats.station.columns import Column
from rainahead.formats.station.headers import HEIGHT_UNITS, LIKE, squashed, without_units
from rainahead.runtime.errors import RainaheadError

# The span in which the median of each lies. Pressure from 700 to 800 may be mmHg, or hPa on a mountain.
_TYPICAL: dict[str, dict[str, tuple[float, float]]] = {
    "temperature": {"K": (180, 335), "degF": (50, 125), "degC": (-70, 38)},
    "pressure": {
        "Pa": (3e4, 11e4),
        "hPa": (800, 1100),
        "kPa": (50, 110),
        "inHg": (15, 33),
        "mbar": (450, 620),
    },
    "humidity": {"%": (1.1, 105), "fraction": (0, 1.1)},
    "cloud_cover": {"%": (9, 100)},
    "ztd": {"mm": (600, 3000), "cm": (60, 300), "m": (0.6, 3)},
    "zwd": {"mm": (50, 700), "m": (0, 0.4)},
    "pwv": {"mm": (7, 100)},
}
_TYPICAL["zhd"] = _TYPICAL["ztd"]
_EXAMPLES = {"temperature": "degC", "pressure": "hPa", "wind_u": "m/s", "ztd": "mm"}
_OPTIONAL = ("wind_speed", "wind_u", "wind_v", "cloud_cover", "dew_point", "mean_temperature", "zwd")
_HOTTEST_DEG_C = 52


def in_our_units(
    columns: Mapping[str, Column], values: Mapping[str, np.ndarray], *, rain: str | None, notes: list[str]
) -> dict[str, np.ndarray]:
    """`rain` is the units of rain for where its header has none."""
    converted = _rain(columns, values, rain, notes)
    depth = next((c.units or rain for name, c in columns.items() if name.startswith("rain")), None)
    is_imperial = "in" in (depth or "").lower().replace("min", "") or any(
        "pressure" in name and 15 < _median(values[name]) < 33 for name in columns
    )
    for name, column in columns.items():
        if "height" in name:
            converted[name] = values[name] * HEIGHT_UNITS[squashed(column.units or "m")]
        elif name not in LIKE:
            if not name.startswith("rain"):
                converted[name] = values[name]
        elif not np.isfinite(values[name]).any():
            converted[name] = values[name]
        elif units := column.units or _from_values(name, column, values[name], is_imperial, notes):
            scale, offset = linear_units(units, LIKE[name]) or (np.nan, np.nan)
            converted[name] = values[name] * scale + offset
    return converted


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values) & (values > -99) & (values != 9999)]
    return float(np.median(known)) if known.size else np.nan


def _from_values(
    name: str, column: Column, values: np.ndarray, is_imperial: bool, notes: list[str]
) -> str | None:
    if name.startswith(("gradient", "jitter")):
        return "mm"
    median = _median(values)
    spans = _TYPICAL.get(name, {} if LIKE[name] == "ztd" else _TYPICAL.get(LIKE[name], {}))
    units = next((units for units, (low, high) in spans.items() if low <= median <= high), None)
    if units == "degC" and (is_imperial or ((values > _HOTTEST_DEG_C) & (values < 125)).mean() > 0.01):
        units = None
    if units:
        notes.append(f"Took {column.header!r} to be in {units}, by its values.")
        return units
    remedy = f'--column {name}="{without_units(column.header)}:{_EXAMPLES.get(LIKE[name], "%")}"'
    if name not in _OPTIONAL and np.isfinite(median):
        raise RainaheadError(
            f"column {column.header!r} names no units, and its values fit several or none. Give them, "
            f"like {remedy}."
        )
    notes.append(f"Left out {column.header!r}, which names no units. To use it, give them, like {remedy}.")
    return None


def _rain(
    columns: Mapping[str, Column], values: Mapping[str, np.ndarray], given: str | None, notes: list[str]
) -> dict[str, np.ndarray]:
    converted: dict[str, np.ndarray] = {}
    depth: RainUnits | None = None
    for name in (name for name in ("rain", "rain_counter", "rain_rate", "rain_peak") if name in columns):
        column, is_rate = columns[name], name in ("rain_rate", "rain_peak")
        units = rain_units(column.units) if column.units else depth if is_rate else None
        if is_rate and converted and not (units or given):
            notes.append(
                f'Left out {column.header!r}. To use it, give --column {name}="{column.header}:mm/h".'
            )
            continue
        units = units or require_units(column.header, values[name], given)
        if units.kind == "amount":
            depth = units
        if is_rate:
            # Beside amounts, a logger's rate is the highest that it saw in the interval.
            form = "rain_peak" if converted else "rain_rate"
        else:
            form = "rain_rate" if units.kind == "rate" else _amount_or_counter(name, column, values[name])
        converted[form] = values[name] * units.scale
    if set(converted) == {"rain_rate"} and set(columns) & {"rain", "rain_counter", "rain_rate"} == set():
        return {"rain_peak": converted["rain_rate"]}
    return converted


def require_units(header: str | None, values: np.ndarray, given: str | None) -> RainUnits:
    """The units of rain that no header gives. Rain that is all missing needs none."""
    if given is None and np.isfinite(values).any():
        remedy = "Give them with --units: mm, 0.1mm or in for amounts, mm/h for rates."
        if header is None:
            raise RainaheadError(f"its rain has no units. {remedy}")
        for_one = f'--column rain="{without_units(header)}:mm"'
        raise RainaheadError(f"column {header!r} names no units. {remedy} For this column alone: {for_one}.")
    units = require_rain_units(given or "mm")
    if units.kind == "reflectivity":
        raise RainaheadError(f"a gauge does not measure {given}. Give --units like mm or mm/h.")
    return units


def _amount_or_counter(name: str, column: Column, values: np.ndarray) -> str:
    if column.form:
        return f"rain_{column.form}"
    said_counter = name == "rain_counter" or "counter" in column.header.lower()
    counts = _behaves_like_counter(values, is_suspect="total" in column.header.lower())
    if counts is None or counts == said_counter:
        return "rain_counter" if said_counter else "rain_amount"
    request = f'--column rain="{without_units(column.header)}:{column.units or "mm"}'
    raise RainaheadError(
        f"column {column.header!r} is named like {'a counter' if said_counter else 'rain per interval'}, "
        f"but its values {'keep falling back' if said_counter else 'add up like a counter'}. "
        f'Say which it is: {request}:counter" or {request}:amount".'
    )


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
