"""Water vapour from GNSS delays, and surface weather moved from one height to another."""

from typing import Any

import numpy as np

Array = Any  # a number, or a NumPy, pandas or xarray array

LAPSE_K_PER_M = 0.0065
_GRAVITY = 9.80665
_DRY_AIR_J_PER_KG_K = 287.05
_VAPOUR_J_PER_KG_K = 461.495
_WATER_KG_PER_M3 = 1000.0
# Refractivity of water vapour (Bevis et al. 1994).
_K2_PRIME_K_PER_HPA = 22.0
_K3_K2_PER_HPA = 3.739e5


def hydrostatic_delay_mm(pressure_pa: Array, *, latitude_deg: Array, height_m: Array) -> Array:
    """Zenith hydrostatic delay (Saastamoinen 1972, as refined by Davis et al. 1985)."""
    gravity = 1 - 0.00266 * np.cos(np.radians(2 * latitude_deg)) - 0.00028 * height_m / 1000
    return 2.2768 * (pressure_pa / 100) / gravity


def mean_temperature_k(surface_temperature_k: Array) -> Array:
    """Temperature of the column, weighted by its vapour (Bevis et al. 1992)."""
    return 70.2 + 0.72 * surface_temperature_k


def precipitable_water_mm(wet_delay_mm: Array, *, mean_temperature_k: Array) -> Array:
    """About 0.16 of the wet delay. The factor is 1e6 for refractivity times 100 Pa per hPa."""
    refractivity = _K2_PRIME_K_PER_HPA + _K3_K2_PER_HPA / mean_temperature_k
    return wet_delay_mm * (1e8 / (_WATER_KG_PER_M3 * _VAPOUR_J_PER_KG_K)) / refractivity


def saturation_vapour_pressure_pa(temperature_k: Array) -> Array:
    """Over water (the Magnus form of Alduchov and Eskridge 1996)."""
    celsius = temperature_k - 273.15
    return 610.94 * np.exp(17.625 * celsius / (celsius + 243.04))


def relative_humidity(temperature_k: Array, dew_point_k: Array) -> Array:
    """In percent, at most 100."""
    ratio = saturation_vapour_pressure_pa(dew_point_k) / saturation_vapour_pressure_pa(temperature_k)
    return 100 * np.minimum(ratio, 1)


def pressure_above_pa(pressure_pa: Array, *, rise_m: Array, top_temperature_k: Array) -> Array:
    """The pressure `rise_m` higher up, by the hypsometric equation at the standard lapse rate."""
    layer_temperature_k = top_temperature_k + LAPSE_K_PER_M * rise_m / 2
    return pressure_pa * np.exp(-_GRAVITY * rise_m / (_DRY_AIR_J_PER_KG_K * layer_temperature_k))


def standard_temperature_k(height_m: Array) -> Array:
    return 288.15 - LAPSE_K_PER_M * height_m


def standard_pressure_pa(height_m: Array) -> Array:
    return pressure_above_pa(101_325.0, rise_m=height_m, top_temperature_k=standard_temperature_k(height_m))
