"""What a forecast holds, as writers, pictures and the summary ask for it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.forecast import Forecast
from rainahead.data.request import QUANTITIES, SUFFIXES, UNITS
from rainahead.runtime.times import format_instant

PAST_FRAMES = 6


@dataclass(frozen=True)
class Band:
    """One variable at one threshold or member: a column of a table, or a run of a GeoTIFF's bands."""

    name: str
    """Like total_mean_mm, total_probability_2_mm or rain_member_0_mm_h."""
    values: xr.DataArray


def issue_time_of(forecast: Forecast) -> pd.Timestamp:
    return pd.Timestamp(forecast["forecast_reference_time"].values)


def headline(forecast: Forecast) -> str:
    model = forecast.attrs.get("model", "Rainahead")
    return f"Forecast by {model}, issued {format_instant(issue_time_of(forecast))}"


def lead_minutes(forecast: Forecast) -> list[float]:
    return (forecast["forecast_period"].values / np.timedelta64(1, "m")).tolist()


def quantities_of(forecast: Forecast) -> list[str]:
    return [quantity for quantity in QUANTITIES if any(quantity + end in forecast for end in SUFFIXES)]


def best_of(forecast: Forecast, quantity: str) -> xr.DataArray | None:
    """The best value or, failing that, the expected one. Its name says which."""
    for name in (quantity, f"{quantity}_mean"):
        if name in forecast:
            return forecast[name]
    if (members := forecast.get(f"{quantity}_members")) is not None:
        return members.mean("realization", skipna=False, keep_attrs=True).rename(f"{quantity}_mean")
    return None


def chances_of(forecast: Forecast, quantity: str) -> dict[float, xr.DataArray]:
    """The probability for each threshold; empty for a deterministic forecast."""
    if (probability := forecast.get(f"{quantity}_probability")) is None:
        return {}
    axis = f"{quantity}_threshold"
    return {float(limit): probability.isel({axis: n}) for n, limit in enumerate(probability[axis].values)}


def inputs_at(station: Forecast) -> str:
    """What the model had to go on at one station, if it says."""
    inputs = station["inputs"].values.item() if "inputs" in station else station.attrs.get("inputs")
    return inputs if isinstance(inputs, str) else ""


def bands_of(forecast: Forecast) -> Iterator[Band]:
    for quantity in quantities_of(forecast):
        unit = UNITS[quantity].replace("/", "_")
        for name in (quantity, f"{quantity}_mean"):
            if name in forecast:
                yield Band(f"{name}_{unit}", forecast[name])
        for threshold, chance in chances_of(forecast, quantity).items():
            yield Band(f"{quantity}_probability_{threshold:.12g}_{unit}", chance)
        for number, member in enumerate(forecast.get(f"{quantity}_members", ())):
            yield Band(f"{quantity}_member_{number}_{unit}", member)
    for name in ("motion_u", "motion_v"):
        if name in forecast:
            yield Band(f"{name}_m_s", forecast[name])
