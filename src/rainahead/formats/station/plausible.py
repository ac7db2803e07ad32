"""Values that no atmosphere gives become missing."""

import numpy as np

LIMITS = {
    "rain_amount": (0, 2000),
    "rain_counter": (0, 1e6),
    "rain_rate": (0, 2500),
    "rain_peak": (0, 2500),
    "temperature": (180, 335),
    "dew_point": (170, 315),
    "mean_temperature": (180, 320),
    "pressure": (30_000, 110_000),
    "sea_level_pressure": (85_000, 110_000),
    "humidity": (0, 105),
    "cloud_cover": (0, 1),
    "wind_speed": (0, 90),
    "wind_u": (-90, 90),
    "wind_v": (-90, 90),
    "wind_direction": (0, 360),
    "ztd": (600, 3000),
    "zhd": (600, 2600),
    "zwd": (-50, 700),
    "pwv": (0, 100),
    "gradient_north": (-50, 50),
    "gradient_east": (-50, 50),
}
_MISSING_CODES = (-99999, -9999.9, -9999, -7999, -6999, -999.9, -999)
_COUNTER_CODES = (999.9, 9999, 9999.9, 99999)
_LARGEST = 1e30


def without_impossible(name: str, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Rain a rounding error below 0 is dry, and humidity a little over 100% is saturation."""
    low, high = LIMITS.get(name, (-_LARGEST, _LARGEST))
    is_rain = name.startswith("rain_") and name in LIMITS
    impossible = (values < low - 1e-3 * is_rain) | (values > high)
    if name not in LIMITS or name == "rain_counter":
        impossible |= np.isin(values, _COUNTER_CODES if is_rain else _MISSING_CODES)
    values = drop(name, values, impossible, notes)
    return (
        np.clip(values, 0, 100 if name == "humidity" else None) if is_rain or name == "humidity" else values
    )


def beyond_records(amount_mm: np.ndarray, hours: np.ndarray) -> np.ndarray:
    """More than the envelope of the world's heaviest falls (Jennings 1950, as fitted by Paulhus 1965)."""
    heavy = np.flatnonzero(amount_mm > 1)
    beyond = np.zeros(len(amount_mm), bool)
    beyond[heavy] = amount_mm[heavy] > 422 * hours[heavy] ** 0.475
    return beyond


def drop(name: str, values: np.ndarray, impossible: np.ndarray, notes: list[str]) -> np.ndarray:
    if not (count := int(impossible.sum())):
        return values
    name = "rain" if name in ("rain_amount", "rain_counter", "rain_rate") else name
    advice = " That is most of them: check its units." if 2 * count > (~np.isnan(values)).sum() else ""
    notes.append(f"{name}: {count} impossible {'value' if count == 1 else 'values'} became missing.{advice}")
    return np.where(impossible, np.nan, values)
