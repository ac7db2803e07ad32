"""Values that no atmosphere gives become missing."""

from dataclasses import replace
from typing import Any

import numpy as np

from rainahead.data.variables import VARIABLES
from rainahead.formats.station.pace import HOUR
from rainahead.formats.station.readings import RAIN_FORMS

_MISSING_CODES = (-99999, -9999.9, -9999, -7999, -6999, -999.9, -999)
_COUNTER_CODES = (999.9, 6999, 7999, 9999, 9999.9, 99999)
_LARGEST, _LARGEST_COUNT_MM = 1e30, 1e6


def without_impossible(name: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """What is a rounding error beyond a limit goes onto it. Humidity a little over 100% is saturation."""
    known = VARIABLES.get("rain" if name in RAIN_FORMS else name)
    if known is None:
        return drop(name, values, (np.abs(values) > _LARGEST) | np.isin(values, _MISSING_CODES), notes)
    if name in ("rain_counter", "rain_rolling", "rain_reports"):
        known = replace(known, limits=(0, _LARGEST_COUNT_MM))
        values = drop(name, values, np.isin(values, _COUNTER_CODES), notes)
    values = drop(name, values, known.is_impossible(values), notes)
    return np.clip(values, known.limits[0], 100 if name == "humidity" else known.limits[1])


def record_mm(hours: Any) -> Any:
    """The envelope of the world's heaviest falls (Jennings 1950, as fitted by Paulhus 1965)."""
    return 422 * hours**0.475


def beyond_records(amount_mm: np.ndarray, spans: np.ndarray) -> np.ndarray:
    heavy = np.flatnonzero(amount_mm > 1)
    beyond = np.zeros(len(amount_mm), bool)
    beyond[heavy] = amount_mm[heavy] > record_mm(spans[heavy] / HOUR)
    return beyond


def drop(name: str, values: np.ndarray, impossible: np.ndarray, notes: list[str]) -> np.ndarray:
    if not (count := int(impossible.sum())):
        return values
    name = "rain" if name in RAIN_FORMS else name
    advice = " That is most of them: check its units." if 2 * count > (~np.isnan(values)).sum() else ""
    notes.append(f"{name}: {count} impossible {'value' if count == 1 else 'values'} became missing.{advice}")
    return np.where(impossible, np.nan, values)
