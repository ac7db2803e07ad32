"""Stored forecasts as a Model, so that they are scored like any other."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.forecast import Forecast, predictions
from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, gist_of, interval_of, kind_of, notes_of, step_of
from rainahead.data.places import PlaceWeights
from rainahead.data.request import QUANTITIES, UNITS, Request, make_request
from rainahead.data.units import rain_units
from rainahead.data.windows import Windows
from rainahead.formats.forecasts import holds_forecast, read_forecast
from rainahead.formats.listing import list_files
from rainahead.formats.writers.contents import issue_time_of, quantities_of
from rainahead.models.interface import FixedModel
from rainahead.models.manifest import Provenance
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.times import format_duration, format_instant

Forecasts = PathLike | Forecast | Sequence[PathLike | Forecast]
_MOST_BYTES_KEPT = 2**28
_CHANCE_UNITS = {"1": 1.0, "%": 0.01, "percent": 0.01}
_UNKNOWN_PAST = "These are stored forecasts: whether their model was fitted on this data is not known."


@dataclass(frozen=True)
class _Entry:
    name: str
    held: Forecast | Path
    """Its file, if it has to be read again to bound the memory. Absolute, as a worker may read it."""


@dataclass(frozen=True)
class _Contents:
    """What all the forecasts of one model must have in common."""

    variables: tuple[str, ...]
    leads: tuple[pd.Timedelta, ...]
    thresholds: Mapping[str, tuple[float, ...]]
    members: int


@dataclass(eq=False)
class StoredForecasts(FixedModel):
    name = "stored"
    needs = Needs(kind="both", variables=(), history=1, least_history=1)
    entries: dict[np.datetime64, _Entry]
    contents: _Contents
    record: Observations | None = None
    places: PlaceWeights | None = None
    provenance: Provenance = Provenance(notes=(_UNKNOWN_PAST,))  # noqa: RUF009 (it is frozen)

    @property
    def issue_times(self) -> np.ndarray:
        return np.array(sorted(self.entries))

    def keep_notes(self, forecast: Forecast) -> None:
        """The first of each kind stands for all the forecasts."""
        notes = {gist_of(note): note for note in self.provenance.notes}
        for note in notes_of(forecast):
            notes.setdefault(gist_of(note), note)
        self.provenance = Provenance(notes=tuple(notes.values()))

    def on(self, record: Observations, places: PlaceWeights | None = None) -> "StoredForecasts":
        return replace(self, record=record, places=places)

    def predict(self, windows: Windows, request: Request) -> xr.Dataset:
        parts: dict[str, list[np.ndarray]] = {}
        for time in np.unique(windows.issue_times):
            stations = windows.sites["station"][windows.issue_times == time] if windows.sites else None
            forecast = self._aligned(self.entries[time], request)
            forecast = forecast.expand_dims("case") if stations is None else forecast.sel(station=stations)
            cases = ("case", "time", *(["station"] if self.places else "yx"))
            cases = cases if stations is None else ("station", "time")
            for name, variable in forecast.data_vars.items():
                parts.setdefault(str(name), []).append(variable.transpose(..., *cases).values)
        in_front = ("_probability", "_members")
        joined = {name: np.concatenate(own, axis=int(name.endswith(in_front))) for name, own in parts.items()}
        return predictions(joined, request)

    def _aligned(self, entry: _Entry, request: Request) -> Forecast:
        assert self.record is not None
        forecast = _read(entry.held) if isinstance(entry.held, Path) else entry.held
        forecast = forecast[[name for name in request.variables if name in forecast]]
        if not forecast.data_vars:
            raise RainaheadError(f"{entry.name} holds no {request.quantities[0]}. Leave out variables.")
        forecast = forecast.isel(time=np.isin(forecast["forecast_period"].values, request.leads))
        for quantity in request.quantities:
            forecast = _at_thresholds(forecast, quantity, request.thresholds[quantity], entry.name)
        _check_intervals(forecast, entry.name)
        if self.places and kind_of(forecast) == "station":
            stations = xr.Dataset(coords={"station": list(self.places.places.names)}, attrs=self.record.attrs)
            _check_like(forecast, stations, entry.name)
            return _at_stations(forecast, stations, entry.name)
        _check_like(forecast, self.record, entry.name)
        on_cells = _on_grid if kind_of(forecast) == "grid" else _at_stations
        forecast = on_cells(forecast, self.record, entry.name)
        return _at_places(forecast, self.places, entry.name) if self.places else forecast


def open_stored(source: Forecasts) -> dict[str, StoredForecasts]:
    """Group forecasts, given as files, folders, patterns or datasets, by the model that made them."""
    models: dict[str, StoredForecasts] = {}
    kept = 0
    for name, forecast, is_file in _each_forecast(source):
        label, contents = str(forecast.attrs.get("model", "stored")), _contents(forecast)
        model = models.setdefault(label, StoredForecasts({}, contents))
        time = issue_time_of(forecast).as_unit("ns").to_datetime64()
        if contents != model.contents:
            raise RainaheadError(
                f"{name} differs from {next(iter(model.entries.values())).name} in its variables, leads, "
                "thresholds or members. Verify them one kind at a time."
            )
        if time in model.entries:
            raise RainaheadError(
                f"{name} and {model.entries[time].name} are both by {label} from {format_instant(time)}. "
                "Give one of them."
            )
        model.keep_notes(forecast)
        kept += forecast.nbytes
        is_let_go = is_file and kept > _MOST_BYTES_KEPT
        model.entries[time] = _Entry(name, Path(name).absolute() if is_let_go else forecast)
    return models


def sort_out_forecasts(files: list[str], forecasts: list[str]) -> tuple[list[str], list[str]]:
    """A shell turns `--forecast out/*.nc` into one forecast and many plain arguments. Put those back."""
    kinds = {(path.parent, path.suffix) for path in map(Path, forecasts) if path.suffix}
    alike = [path for path in map(Path, files) if (path.parent, path.suffix) in kinds]
    strays = {path for path in alike if holds_forecast(path)}
    return [name for name in files if Path(name) not in strays], [*forecasts, *map(str, sorted(strays))]


def stored_request(record: Observations, stored: Sequence[StoredForecasts], asked: dict[str, Any]) -> Request:
    """What the forecasts hold, as far as the user asks for nothing else."""
    contents, step = [model.contents for model in stored], step_of(record)
    leads = set.intersection(*(set(own.leads) for own in contents))
    held = sorted(lead // step for lead in leads if not lead % step)
    defaults = {
        "lead": max(held, default=1) * step,
        "variables": [name for name in contents[0].variables if not name.startswith("motion")],
        "members": max(own.members for own in contents) or None,
    }
    request = make_request(record, **defaults | asked)
    steps = [n for n in held if n <= request.steps and ("every" not in asked or n in request.lead_steps)]
    if not steps:
        raise RainaheadError(
            f"None of the stored leads is asked for and lies on the data's step of {format_duration(step)}. "
            "Give the observations that the forecasts were made for, and leave out lead and every."
        )
    thresholds = dict(request.thresholds)
    if "thresholds" not in asked:
        for own in contents:
            thresholds |= own.thresholds
    return replace(request, lead_steps=tuple(steps), thresholds=thresholds)


def _each_forecast(source: Any) -> Iterator[tuple[str, Forecast, bool]]:
    """Each one's name and content, and whether it is a file."""
    given, paths = list(source) if isinstance(source, list | tuple) else [source], []
    for number, item in enumerate(given):
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
        elif isinstance(item, xr.Dataset) and _has_times(item):
            yield f"Forecast {number}", _in_our_units(_with_leads(item), f"Forecast {number}"), False
        else:
            raise RainaheadError(
                "forecast takes files, or Datasets like those of `rainahead.forecast`: with valid times "
                "along `time`, and one `forecast_reference_time`."
            )
    if paths or not given:
        yield from ((path, _read(path), True) for path in list_files(paths))


def _has_times(dataset: xr.Dataset) -> bool:
    dimensions = {name: own.dims for name, own in dataset.coords.items() if own.dtype.kind == "M"}
    return dimensions.get("time") == ("time",) and dimensions.get("forecast_reference_time") == ()


def _with_leads(forecast: Forecast) -> Forecast:
    """A Dataset from elsewhere may lack them, or hold them as bare numbers."""
    if "forecast_period" in forecast.coords and forecast["forecast_period"].dtype.kind == "m":
        return forecast
    leads = forecast["time"].values - forecast["forecast_reference_time"].values
    return forecast.assign_coords(forecast_period=("time", leads))


def _read(path: PathLike) -> Forecast:
    return _in_our_units(read_forecast(path), str(path))


def _in_our_units(forecast: Forecast, name: str) -> Forecast:
    """Rates in mm/h, totals in mm and chances from 0 to 1. A variable that states no units has those."""
    for key, variable in list(forecast.variables.items()):
        quantity, _, role = str(key).partition("_")
        stated = str(variable.attrs.get("units", "")).strip()
        if quantity not in QUANTITIES or role == "start" or not stated:
            continue
        factor = _factor(quantity, role, stated, variable.attrs.get("averaging_interval"))
        if factor is None:
            wanted = "1 or %" if role == "probability" else UNITS[quantity]
            raise RainaheadError(
                f"{name} gives {key} in {stated}, which cannot be scored. Give it in {wanted}."
            )
        if factor != 1:
            converted = variable.copy(data=variable.values * factor)
            del converted.attrs["units"]
            forecast = forecast.assign({key: converted})
    return forecast


def _factor(quantity: str, role: str, stated: str, interval: str | None) -> float | None:
    if role == "probability":
        return _CHANCE_UNITS.get(stated.lower())
    units = rain_units(stated)
    if units is None or units.kind == "reflectivity":
        return None
    if units.kind == ("amount" if UNITS[quantity] == "mm" else "rate"):
        return units.scale
    return units.to_mm_per_hour(pd.Timedelta(interval)) if quantity == "rain" and interval else None


def _contents(forecast: Forecast) -> _Contents:
    axes = {quantity: f"{quantity}_threshold" for quantity in quantities_of(forecast)}
    return _Contents(
        variables=tuple(sorted(map(str, forecast.data_vars.keys() - {"inputs"}))),
        leads=tuple(pd.to_timedelta(forecast["forecast_period"].values)),
        thresholds={
            name: tuple(forecast[axis].values.tolist())
            for name, axis in axes.items()
            if axis in forecast.dims
        },
        members=forecast.sizes.get("realization", 0),
    )


def _at_thresholds(forecast: Forecast, quantity: str, wanted: Sequence[float], name: str) -> Forecast:
    if (axis := f"{quantity}_threshold") not in forecast.dims:
        return forecast
    matches = np.isclose(np.array(wanted)[:, None], forecast[axis].values)
    if matches.any(axis=1).all():
        return forecast.isel({axis: matches.argmax(axis=1)})
    if f"{quantity}_members" in forecast:
        return forecast.drop_dims(axis)
    held = ", ".join(f"{threshold:g}" for threshold in forecast[axis].values)
    raise RainaheadError(f"{name} has probabilities of {quantity} only for {held}. Ask for those thresholds.")


def _check_intervals(forecast: Forecast, name: str) -> None:
    """What came true is summed from one scored lead to the next."""
    if "amount_start" in forecast.coords and "amount" in quantities_of(forecast):
        starts = np.r_[forecast["forecast_reference_time"].values, forecast["time"].values[:-1]]
        if (forecast["amount_start"].values != starts).any():
            raise RainaheadError(
                f"The amounts of {name} do not run from the issue time through the leads that are scored. "
                "Leave out --every, and make the forecasts without --on-the-clock."
            )


def _at_places(forecast: Forecast, places: PlaceWeights, name: str) -> Forecast:
    """The cells' chances and peaks say nothing of those of their mean."""
    means = {
        key: (
            (*own.transpose(..., "y", "x").dims[:-2], "station"),
            places.means(own.transpose(..., "y", "x").values),
        )
        for key, own in forecast.data_vars.items()
        if not str(key).startswith("peak") and not str(key).endswith("_probability")
    }
    if not means:
        raise RainaheadError(f"{name} holds no rain that can be averaged. Make the forecasts with --places.")
    return xr.Dataset(means)


def _check_like(forecast: Forecast, record: Observations, name: str) -> None:
    if kind_of(forecast) != kind_of(record):
        raise RainaheadError(
            f"{name} is for a {kind_of(forecast)}, but the data is of a {kind_of(record)}. "
            "Give the observations that it was made for."
        )
    rates = [own for key, own in forecast.data_vars.items() if str(key).startswith("rain")]
    interval = rates[0].attrs.get("averaging_interval") if rates else None
    if interval and pd.Timedelta(interval) != interval_of(record):
        raise RainaheadError(
            f"{name} holds means over {interval}, but the data over {format_duration(interval_of(record))}. "
            "Give the observations that it was made for."
        )


def _on_grid(forecast: Forecast, record: Observations, name: str) -> Forecast:
    """Cells that the forecast does not cover are missing."""
    for axis in ("y", "x"):
        own, wanted = forecast[axis].values, record[axis].values
        spacing = np.abs(np.diff(wanted)).min(initial=np.inf)
        if own.shape == wanted.shape and (np.abs(own - wanted) < spacing / 10).all():
            continue
        rows, columns = np.nonzero(np.abs(own[:, None] - wanted) < spacing / 10)
        if (
            len(rows) < min(2, len(own), len(wanted))
            or (np.diff(rows) != 1).any()
            or (np.diff(columns) != 1).any()
        ):
            raise RainaheadError(
                f"{name} lies on another grid than the data. Give the observations it was made for."
            )
        forecast = forecast.isel({axis: slice(rows[0], rows[-1] + 1)}).assign_coords({axis: wanted[columns]})
        forecast = forecast.reindex({axis: wanted}, copy=False)
    return forecast


def _at_stations(forecast: Forecast, record: Observations, name: str) -> Forecast:
    own, wanted = forecast["station"].values, record["station"].values
    if len(own) == len(wanted) == 1:  # a lone station is named after whichever file it came from
        return forecast.assign_coords(station=wanted)
    if not set(own) & set(wanted):
        raise RainaheadError(f"{name} is for other stations, such as {own[0]}. Give their observations.")
    return forecast.reindex(station=wanted)
