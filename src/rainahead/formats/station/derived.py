"""What follows from the merged values and the stations' places: surface pressure."""

import numpy as np
import pandas as pd

from rainahead.formats.station.merging import Merged
from rainahead.physics import water_vapour
from rainahead.runtime.errors import RainaheadError

_SEA_LEVEL_PA = 101_325
# How far the weather alone keeps pressure above its standard: for days, and for months.
_HIGH_FOR_DAYS_PA, _HIGH_FOR_MONTHS_PA = 3500, 2000


def fill(values: dict[str, np.ndarray], name: str, more: np.ndarray) -> None:
    """A value that a file gives stays."""
    values[name] = np.where(np.isnan(values[name]), more, values[name]) if name in values else more


def heights_of(places: pd.DataFrame) -> np.ndarray:
    """Above sea level, or else above the ellipsoid, which is near enough for gravity but not for pressure."""
    return places["height"].fillna(places["ellipsoidal_height"]).to_numpy()


def refuse_reduced_pressure(merged: Merged, places: pd.DataFrame, sources: dict[str, str]) -> None:
    """Of the stations in `sources`, whose files call a column just pressure."""
    if not sources or places["height"].fillna(places["ellipsoidal_height"]).isna().all():
        return
    pressure = pd.DataFrame(merged.values["pressure"])
    typical, standard = pressure.median().to_numpy(), water_vapour.standard_pressure_pa(heights_of(places))
    is_long = pressure.count().to_numpy() * merged.step.total_seconds() > 60 * 86400
    too_high = typical - standard > np.where(is_long, _HIGH_FOR_MONTHS_PA, _HIGH_FOR_DAYS_PA)
    for number in np.flatnonzero(too_high & (np.abs(typical - _SEA_LEVEL_PA) < typical - standard)):
        if source := sources.get(places.index[number]):
            raise RainaheadError(
                f"{source}: its pressure of {typical[number] / 100:.0f} hPa looks reduced to sea level, as "
                f"{standard[number] / 100:.0f} hPa is usual at {heights_of(places)[number]:.0f} m. "
                "Say which it is, with --column sea_level_pressure=HEADER:UNITS or "
                "--column pressure=HEADER:UNITS:station."
            )


def add_surface_pressure(values: dict[str, np.ndarray], places: pd.DataFrame, notes: list[str]) -> None:
    """From pressure reduced to sea level, which never stays in the record."""
    if (reduced := values.pop("sea_level_pressure", None)) is None:
        return
    height = places["height"].to_numpy()
    if np.isnan(height).all():
        remedy = "Give the station's --height above sea level to convert it."
        if "ztd" in values and not {"pressure", "pwv"} & set(values):
            raise RainaheadError(
                f"The pressure is reduced to sea level, which would falsify water vapour. {remedy}"
            )
        notes.append(f"Left out the pressure, which is reduced to sea level. {remedy}")
        return
    standard = water_vapour.standard_temperature_k(height)
    measured = values["temperature"] if "temperature" in values else np.full(1, np.nan)
    temperature = np.where(np.isnan(measured), standard, measured)
    fill(
        values,
        "pressure",
        water_vapour.pressure_above_pa(reduced, rise_m=height, top_temperature_k=temperature),
    )
    notes.append("Converted sea-level pressure to the station's height.")
