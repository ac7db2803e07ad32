"""What follows from the merged values and the stations' places: surface pressure."""

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations, site_values
from rainahead.formats.station.readings import PRESSURE_QUESTION
from rainahead.physics import water_vapour
from rainahead.runtime.errors import RainaheadError

_SEA_LEVEL_PA = 101_325
# Below this height, sea-level pressure shifts water vapour by under 1 mm.
_HARMLESS_BELOW_M = 25
# Above this one, it lies further from the station's own pressure than the weather moves either.
_PLAIN_ABOVE_M = 500


def fill(values: dict[str, np.ndarray], name: str, more: np.ndarray) -> None:
    """A value that a file gives stays."""
    values[name] = np.where(np.isnan(values[name]), more, values[name]) if name in values else more


def heights_of(places: pd.DataFrame) -> np.ndarray:
    """Above sea level, or else above the ellipsoid, which is near enough for gravity but not for pressure."""
    return places["height"].fillna(places["ellipsoidal_height"]).to_numpy()


def ask_about_pressure(record: Observations, *, for_vapour: bool) -> None:
    """Of a column called just pressure, where it is too high for the station or water vapour depends on it.

    At a low station the values cannot tell, so the question does not depend on the weather.
    """
    if not (question := record.encoding.get(PRESSURE_QUESTION)) or "pressure" not in record:
        return
    heights = site_values(record, "height")
    for number in np.flatnonzero(heights >= (_HARMLESS_BELOW_M if for_vapour else _PLAIN_ABOVE_M)):
        pressure, height = record["pressure"].values[:, number], heights[number]
        if np.isnan(pressure).all():
            continue
        typical, standard = np.nanmedian(pressure), water_vapour.standard_pressure_pa(height)
        is_high = 2 * typical > standard + _SEA_LEVEL_PA
        if is_high or height < _PLAIN_ABOVE_M:
            raise RainaheadError(
                f"{record['station'].values[number]}: its pressure of {typical / 100:.0f} hPa "
                f"{'looks' if is_high else 'may be'} reduced to sea level, which would falsify water vapour; "
                f"{standard / 100:.0f} hPa is usual at {height:.0f} m. {question}"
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
