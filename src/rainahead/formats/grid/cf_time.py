"""The stamps of a CF dataset, and the span that each covers."""

import math
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.coding.times import decode_cf_datetime

from rainahead.data.observations import REFERENCE_TIME
from rainahead.formats import limits
from rainahead.formats.grid.knmi import knmi_instant
from rainahead.formats.grid.raw import RawDataset, RawVariable
from rainahead.runtime.errors import RainaheadError

_NAMES = ("valid_time", "end_time", "time")
_REFERENCE_NAMES = (REFERENCE_TIME, "init_time", "initial_time")
_LEAD_NAMES = ("forecast_period", "step", "lead_time", "leadtime", "prediction_timedelta")
_LEAD_UNITS = ("days", "hours", "hour", "h", "minutes", "min", "seconds", "s", "nanoseconds")
# IMERG calls its calendar julian, which counts days like ours from 1901 to 2099.
_REAL_CALENDARS = ("", "standard", "gregorian", "proleptic_gregorian", "julian")
_HALF_A_SECOND = np.timedelta64(500, "ms")
MONTHLY = "it holds monthly means, which are no input for a nowcast. Download hourly or faster data."


@dataclass(frozen=True)
class Timing:
    dims: tuple[str, ...]
    times: np.ndarray
    interval: pd.Timedelta | None = None
    stamps: str | None = None
    is_from_name: bool = False
    issued: np.ndarray | None = None
    """For each stamp, the reference time of a weather model's run."""
    starts: np.ndarray | None = None
    """For each stamp, where its span begins, if the spans differ in length."""


def find_timing(dataset: RawDataset, dims: tuple[str, ...]) -> Timing | None:
    """The times of a variable that has these dimensions beside its y and x; None if the file has none."""
    found = {
        name: variable
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(dims) and _is_time(variable)
    }
    if not found:
        if "date" in dims:
            raise RainaheadError(MONTHLY)
        if axis := next((name for name in dims if "time" in name.lower()), None):
            raise RainaheadError(f"{axis} holds no dates. Give it units like 'minutes since 2020-01-01'.")
        return None
    name = min(found, key=lambda name: _rank(name, found[name]))
    variable = found[name]
    _check_count(variable.shape)
    timing = _with_span(dataset, name, Timing(variable.dims, _decode(variable)), found)
    reference = next((one for name, one in found.items() if _is_reference(name, one)), None)
    lead = next((one for name, one in dataset.variables.items() if _is_lead(name, one, dims)), None)
    if lead and (reference is variable or not (reference or set(lead.dims) <= set(variable.dims))):
        issued = xr.Variable(variable.dims, timing.times)
        _check_count((*variable.shape, *lead.shape))
        return _with_issued(Timing(*_parts(issued + xr.Variable(lead.dims, _leads(lead)))), issued)
    if reference and reference is not variable and set(reference.dims) <= set(timing.dims):
        return _with_issued(timing, xr.Variable(reference.dims, _decode(reference)))
    if str(dataset.attrs.get("source")).startswith("pysteps") and variable.dtype.kind != "M":
        start = replace(
            variable, dims=(), shape=(), take=np.zeros(()).__getitem__
        )  # it counts from the issue time
        return _with_issued(timing, xr.Variable((), _decode(start)))
    if timing.starts is not None:
        if np.unique(timing.starts).size > 1:
            raise RainaheadError("its values cover spans of different lengths. Give data of one interval.")
        return replace(timing, issued=timing.starts)
    return timing


def _check_count(shape: tuple[int, ...]) -> None:
    if not 0 < (count := math.prod(shape)) <= limits.STAMPS:
        raise RainaheadError(
            f"it holds {count:,} stamps, and a file may hold 1 to {limits.STAMPS:,}. Give another."
        )


def _is_reference(name: str, variable: RawVariable) -> bool:
    return name.lower() in _REFERENCE_NAMES or variable.text("standard_name") == REFERENCE_TIME


def _is_lead(name: str, variable: RawVariable, dims: tuple[str, ...]) -> bool:
    is_named = name.lower() in _LEAD_NAMES or variable.text("standard_name") == "forecast_period"
    is_span = variable.dtype.kind == "m" or variable.text("units").lower() in _LEAD_UNITS
    return is_named and is_span and set(variable.dims) <= set(dims)


def _leads(variable: RawVariable) -> np.ndarray:
    unit = None if variable.dtype.kind == "m" else variable.text("units").lower()
    return pd.to_timedelta(variable.values().ravel(), unit).as_unit("ns").values.reshape(variable.shape)


def _parts(times: xr.Variable) -> tuple[Any, Any]:
    return times.dims, times.values


def _with_issued(timing: Timing, issued: xr.Variable) -> Timing:
    return replace(
        timing, issued=issued.set_dims(dict(zip(timing.dims, timing.times.shape, strict=True))).values
    )


def refuse_monthly_means(variable: RawVariable, dataset: RawDataset, timing: Timing) -> None:
    kind = variable.text("GRIB_stepType")
    months = timing.times.astype("datetime64[M]")
    on_first_days = (timing.times.astype("datetime64[D]") == months).all()
    distinct = np.unique(months).size
    if (
        kind in ("avgad", "avgua", "avgid", "avgas")
        or re.search(r"TimeInterval=MONTH|monthly-means|\bmoda\b", _origin(dataset))
        or (not kind and distinct > 1 and (on_first_days or 2 < distinct == months.size))
        or (timing.interval is not None and timing.interval >= pd.Timedelta(days=28))
    ):
        raise RainaheadError(MONTHLY)


def _origin(dataset: RawDataset) -> str:
    return f"{dataset.attrs.get('FileHeader', '')} {dataset.attrs.get('history', '')}"


def _is_time(variable: RawVariable) -> bool:
    if variable.dtype.kind == "O" and len(variable.shape) == 1 and variable.shape[0]:
        return hasattr(np.ravel(variable.take(slice(1)))[0], "year")
    return variable.dtype.kind == "M" or " since " in variable.text("units").lower()


def _rank(name: str, variable: RawVariable) -> tuple[int, bool, int, bool]:
    """Lowest for the likeliest stamps: along most dimensions, no run's start, by name, by standard name."""
    named = _NAMES.index(name.lower()) if name.lower() in _NAMES else len(_NAMES)
    return -len(variable.dims), _is_reference(name, variable), named, variable.text("standard_name") != "time"


def _with_span(dataset: RawDataset, name: str, timing: Timing, others: dict[str, RawVariable]) -> Timing:
    variable, times = others[name], timing.times
    bounds = dataset.variables.get(variable.text("bounds"))
    if bounds is not None and bounds.shape == (*variable.shape, 2):
        edges = _decode(bounds, like=variable)
        if spanned := _between(timing.dims, edges.min(axis=-1), edges.max(axis=-1)):
            return spanned
    starts = others.get("start_time")
    if starts and starts.dims == variable.dims and (spanned := _between(timing.dims, _decode(starts), times)):
        return spanned
    if overview := dataset.variables.get("overview"):  # KNMI keeps the header of the first HDF5 file
        stated = [overview.text(f"product_datetime_{edge}") for edge in ("start", "end")]
        start, end = (pd.Timestamp(knmi_instant(text)) if text else pd.NaT for text in stated)
        if end > start and times.flat[0] in (start, end):
            return Timing(timing.dims, times, end - start, "start" if times.flat[0] == start else "end")
    if "IMERG" in (origin := _origin(dataset)) and "TimeInterval=HALF_HOUR" in origin:
        return Timing(timing.dims, times, pd.Timedelta(minutes=30), "start")
    described = f"{name} {variable.text('long_name')}".lower()
    if re.search(r"\b(start|begin(ning)?)([ _]time\b| of )", described) and "since" not in described:
        return Timing(timing.dims, times, None, "start")
    return timing


def _between(dims: tuple[str, ...], starts: np.ndarray, ends: np.ndarray) -> Timing | None:
    # A span may be written as 29:59.
    seconds = np.ravel((ends - starts) / np.timedelta64(1, "s"))
    seconds = np.where(seconds > 55, np.round(seconds / 60) * 60, seconds)
    if seconds.min() >= 28 * 86400:
        raise RainaheadError(MONTHLY)
    if seconds.min() != seconds.max():
        return Timing(dims, ends, None, "end", starts=starts)
    return Timing(dims, ends, pd.Timedelta(seconds=seconds[0]), "end") if seconds[0] >= 1 else None


def _decode(variable: RawVariable, like: RawVariable | None = None) -> np.ndarray:
    """Dates as xarray decodes them. Bounds take their units from the stamps, which are `like`."""
    described = variable if variable.text("units") or like is None else like
    values, units, calendar = variable.values(), described.text("units"), described.text("calendar").lower()
    if values.dtype.kind == "O":
        calendar = getattr(values.flat[0], "calendar", "")
    if calendar not in _REAL_CALENDARS:
        raise RainaheadError(f"its calendar {calendar!r} has no real dates. Give observations.")
    if units.lower().startswith("month"):
        raise RainaheadError(MONTHLY)
    try:
        times = values.ravel()
        if times.dtype.kind in "fiu":
            with warnings.catch_warnings(action="ignore"):  # that it falls back on cftime
                times = decode_cf_datetime(times, units, calendar if "proleptic" in calendar else "standard")
        if times.dtype.kind == "O":
            times = pd.to_datetime([stamp.isoformat() for stamp in times], format="ISO8601", utc=True)
        # Days as floats leave a stamp microseconds off its second.
        stamps = (
            (pd.DatetimeIndex(times).as_unit("ns").values + _HALF_A_SECOND).astype("M8[s]").astype("M8[ns]")
        )
        if np.isnat(stamps).any():
            raise ValueError("a stamp is missing")
    except (ValueError, OverflowError) as error:
        cause = str(error).partition(". ")[0]
        raise RainaheadError(f"its times are no dates ({cause}). Download or make the file again.") from error
    return stamps.reshape(values.shape)
