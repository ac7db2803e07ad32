"""The Forecast contract: what models predict for many cases, and the CF dataset of one issue time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import DIMENSIONS, Observations, interval_of, kind_of, place_coordinates
from rainahead.data.quantities import from_rates
from rainahead.data.request import MOTION, Request
from rainahead.runtime.times import format_duration

Forecast = xr.Dataset
FORMAT_VERSION = 1

_QUANTITY_ATTRS = {
    "rain": ("rain rate", "mm h-1", "lwe_precipitation_rate"),
    "total": ("rain since the issue time", "mm", "lwe_thickness_of_precipitation_amount"),
    "peak": ("highest rain rate since the issue time", "mm h-1", "lwe_precipitation_rate"),
    "amount": ("rain in the interval", "mm", "lwe_thickness_of_precipitation_amount"),
}
_ROLES = {"": "best value of", "mean": "expected", "members": "plausible outcomes of"}
_MOTION_ATTRS = {"motion_u": "speed of the rain along x", "motion_v": "speed of the rain along y"}


def predictions(
    arrays: Mapping[str, np.ndarray], request: Request, *, drawn: Mapping[str, int] | None = None
) -> xr.Dataset:
    """Label a model's arrays.

    Each is (case, lead, y, x), (case, lead) or (case, lead, place). Probabilities have the thresholds in
    front and members the realizations; motion_u and motion_v, in m/s, are (case, y, x). `drawn` says, for
    each quantity whose probabilities are shares of members, of how many.
    """
    variables, coords = {}, {"lead": request.leads}
    for name, values in arrays.items():
        quantity, _, role = name.partition("_")
        dimensions: tuple[str, ...] = ("case",) if quantity == MOTION else ("case", "lead")
        attrs = {}
        if role == "probability":
            attrs = {"members": np.int32(drawn[quantity])} if drawn and quantity in drawn else {}
            dimensions = (f"{quantity}_threshold", *dimensions)
            coords[dimensions[0]] = np.array(request.thresholds[quantity])
        elif role == "members":
            dimensions = ("realization", *dimensions)
            coords["realization"] = np.arange(len(values), dtype=np.int32)
        cells = ((), ("place",), ("y", "x"))[values.ndim - len(dimensions)]
        variables[name] = ((*dimensions, *cells), values.astype(np.float32, copy=False), attrs)
    return xr.Dataset(variables, coords)


def deterministic(rates: np.ndarray, request: Request) -> xr.Dataset:
    """The predictions of a model that gives one rate for every step, (case, step, ...)."""
    return predictions({name: from_rates(name, rates, request) for name in request.quantities}, request)


def make_forecast(
    predicted: xr.Dataset, record: Observations, *, issue_time: pd.Timestamp, model: str
) -> Forecast:
    """Give the predictions of one issue time their place, their valid times and their CF names."""
    kind = kind_of(record)
    if "place" in predicted.dims:
        predicted = predicted.isel(case=0).rename(place="case")
    forecast = predicted.isel(case=0) if kind == "grid" else predicted.rename(case="station")
    leads = forecast["lead"].values
    forecast = forecast.drop_vars("lead")
    if "lead" in forecast.dims:
        forecast = forecast.rename_dims(lead="time").transpose(..., *DIMENSIONS[kind])
    issued = issue_time.to_datetime64().astype("datetime64[ns]")
    forecast = forecast.assign_coords(place_coordinates(record)).assign_coords(
        time=(
            "time",
            issued + leads,
            {"standard_name": "time", "long_name": "valid time, at the end of the interval"},
        ),
        forecast_period=("time", leads, {"standard_name": "forecast_period"}),
        forecast_reference_time=((), issued, {"standard_name": "forecast_reference_time"}),
    )
    if "amount_start" in forecast.coords:
        starts = issued + forecast["amount_start"].values
        forecast.coords["amount_start"] = ("time", starts, {"long_name": "start of the amount's interval"})
    for name, variable in forecast.variables.items():
        variable.attrs = _attributes(str(name), record) | variable.attrs
    forecast.attrs = {
        "Conventions": "CF-1.8",
        "title": "Rain forecast",
        "source": "Rainahead",
        "format_version": FORMAT_VERSION,
        "model": model,
        **predicted.attrs,
    }
    return forecast


def _attributes(name: str, record: Observations) -> dict[str, Any]:
    if name == "realization":
        return {"standard_name": "realization", "units": "1"}
    quantity, _, role = name.partition("_")
    placed = {"grid_mapping": "crs"} if "crs" in record.coords else {}
    if name in _MOTION_ATTRS:
        return {"long_name": _MOTION_ATTRS[name], "units": "m s-1", **placed}
    if quantity not in _QUANTITY_ATTRS or role == "start":
        return {}
    meaning, units, standard_name = _QUANTITY_ATTRS[quantity]
    if role == "threshold":
        return {"long_name": f"threshold of {meaning}", "units": units}
    if role == "probability":
        attrs = {"long_name": f"probability that the {meaning} reaches the threshold", "units": "1"}
    else:
        attrs = {
            "long_name": f"{_ROLES.get(role, role)} {meaning}",
            "units": units,
            "standard_name": standard_name,
        }
    if units != "mm":
        own = record["rain_peak"].attrs if quantity == "peak" and "rain_peak" in record else {}
        attrs["averaging_interval"] = own.get("averaging_interval", format_duration(interval_of(record)))
    return attrs | placed
