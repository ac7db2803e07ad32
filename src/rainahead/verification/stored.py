"""Stored forecasts as a Model, so that they are scored like any other."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.forecast import Forecast, predictions
from rainahead.data.needs import Needs
from rainahead.data.observations import (
    REFERENCE_TIME,
    Observations,
    gist_of,
    interval_of,
    kind_of,
    notes_of,
    step_of,
)
from rainahead.data.places import PlaceWeights
from rainahead.data.request import QUANTITIES, SUFFIXES, UNITS, Request, make_request
from rainahead.data.units import rain_units
from rainahead.data.windows import Windows, as_run
from rainahead.formats.forecasts import describe_file, holds_forecast, read_forecast
from rainahead.formats.listing import list_files
from rainahead.formats.options import ReadOptions
from rainahead.formats.other_forecasts import (
    UNNAMED,
    ForecastOptions,
    OtherForecast,
    forecasts_in_dataset,
    forecasts_in_files,
    holds_run,
    parse_forecast_options,
)
from rainahead.formats.writers.contents import issue_time_of, quantities_of
from rainahead.models.interface import FixedModel
from rainahead.models.manifest import Provenance
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.times import format_duration, format_instant
from rainahead.verification.regridding import Regridding
from rainahead.verification.spans import over_spans, spans_of

_Given = PathLike | Forecast | xr.DataArray
Forecasts = _Given | Sequence[_Given] | Mapping[str, _Given | Sequence[_Given]]
_RATES = ("rain", "rain_mean", "rain_members")
_MOST_BYTES_KEPT = 2**28
_CHANCE_UNITS = {"1": 1.0, "%": 0.01, "percent": 0.01}
_UNKNOWN_PAST = "These are stored forecasts: whether their model was fitted on this data is not known."


@dataclass(frozen=True)
class _Entry:
    name: str
    held: Forecast | Path | OtherForecast
    """A path, if it has to be read again to bound the memory. Absolute, as a worker may read it."""


@dataclass(frozen=True)
class _Contents:
    """What all the forecasts of one model must have in common."""

    variables: tuple[str, ...]
    leads: tuple[pd.Timedelta, ...]
    thresholds: Mapping[str, tuple[float, ...]]
    members: int
    interval: pd.Timedelta | None
    """Of its rates; None for those at an instant."""

    def holds(self, quantity: str, observed: pd.Timedelta) -> bool:
        """As it is scored against data of this interval."""
        is_held = any(name.partition("_")[0] == quantity for name in self.variables)
        has_chances = "rain_probability" in self.variables and self.interval is None
        return is_held and (quantity != "rain" or self.interval == observed or has_chances)

    def derives(self, quantity: str, request: Request, observed: pd.Timedelta) -> bool:
        """Whether it has to follow from the rates, and can."""
        if self.holds(quantity, observed) or not set(_RATES) & set(self.variables):
            return False
        spans = spans_of(quantity, request, self.leads, interval=self.interval, observed=observed)
        return any(rows for _, rows in spans)


@dataclass(eq=False)
class StoredForecasts(FixedModel):
    name = "stored"
    needs = Needs(kind="both", variables=(), history=1, least_history=1)
    entries: dict[np.datetime64, _Entry]
    contents: _Contents
    record: Observations | None = None
    places: PlaceWeights | None = None
    provenance: Provenance = Provenance(notes=(_UNKNOWN_PAST,))  # noqa: RUF009 (it is frozen)
    _regriddings: dict[tuple[bytes, ...], Regridding] = field(default_factory=dict, init=False)

    @property
    def issue_times(self) -> np.ndarray:
        return np.array(sorted(self.entries))

    def add(self, time: np.datetime64, entry: _Entry, contents: _Contents, label: str) -> None:
        if time in self.entries:
            raise RainaheadError(
                f"{entry.name} and {self.entries[time].name} are both by {label} from "
                f"{format_instant(time)}. Give one of them."
            )
        first, own = next(iter(self.entries.values()), entry), self.contents
        if isinstance(entry.held, OtherForecast) and isinstance(first.held, OtherForecast):
            members = max(own.members, contents.members)
            shared: dict[str, Any] = {
                "leads": tuple(sorted({*own.leads, *contents.leads})),
                "members": members,
            }
            shared["variables"] = ("rain_members" if members else "rain",)
            self.contents, contents = replace(own, **shared), replace(contents, **shared)
        if contents != self.contents:
            raise RainaheadError(
                f"{entry.name} differs from {first.name} in its variables, leads, interval, thresholds or "
                "members. Verify them one kind at a time."
            )
        self.entries[time] = entry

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
        if isinstance(entry.held, OtherForecast):
            _check_kind(entry.held.members[0], self.record, entry.name)
            forecast = self._as_requested(self._loaded(entry.held, request), request, entry.name)
        else:
            forecast = _read(entry.held) if isinstance(entry.held, Path) else entry.held
            forecast = self._as_requested(forecast, request, entry.name)
            if self.places and kind_of(forecast) == "station":
                stations = xr.Dataset(coords={"station": list(self.places.places.names)})
                return _at_stations(forecast, stations, entry.name)
            _check_kind(forecast, self.record, entry.name)
            if kind_of(forecast) == "station":
                return _at_stations(forecast, self.record, entry.name)
            regridding = self._regridding(forecast, entry.name)
            names = _of_means(forecast, entry.name) if regridding.averages else forecast
            forecast = xr.Dataset({name: regridding(forecast[name].variable) for name in names})
        return _at_places(forecast, self.places, entry.name) if self.places else forecast

    def _loaded(self, other: OtherForecast, request: Request) -> Forecast:
        """On the record's cells. A lead or a member that only other issue times have is NaN."""
        assert self.record is not None
        leads = pd.to_timedelta([lead for lead in self.contents.leads if lead <= request.lead]).values
        times, cells = other.issue_time + leads, self.record["rain"].shape[1:]
        rain = np.full((max(self.contents.members, 1), len(times), *cells), np.nan, np.float32)
        for member, values in zip(other.members, rain, strict=False):
            _, own, rows = np.intersect1d(member["time"].values, times, return_indices=True)
            if own.size:
                values[rows] = self._regridding(member, other.name)(
                    member["rain"].variable[as_run(own)]
                ).values
        fields = xr.Variable(("realization", "time", "y", "x"), rain)
        coords = {"time": times, "forecast_period": ("time", leads), REFERENCE_TIME: other.issue_time}
        return xr.Dataset({"rain_members": fields} if self.contents.members else {"rain": fields[0]}, coords)

    def _as_requested(self, forecast: Forecast, request: Request, name: str) -> Forecast:
        """The variables, leads and thresholds of the request."""
        assert self.record is not None
        contents, observed = self.contents, interval_of(self.record)
        periods = forecast["forecast_period"].values
        leads = list(pd.to_timedelta(periods))
        unused = [
            key
            for key in map(str, forecast.data_vars)
            if key not in request.variables or not contents.holds(key.partition("_")[0], observed)
        ]
        asked = forecast.drop_vars(unused).isel(time=as_run(np.flatnonzero(np.isin(periods, request.leads))))
        for quantity in request.quantities:
            if contents.derives(quantity, request, observed):
                spans = spans_of(quantity, request, leads, interval=contents.interval, observed=observed)
                for key in set(_RATES) & set(forecast.data_vars):
                    asked[key.replace("rain", quantity)] = over_spans(forecast[key].variable, quantity, spans)
            elif contents.holds(quantity, observed):
                asked = _at_thresholds(asked, quantity, request.thresholds[quantity], name)
                if quantity == "amount":
                    _check_intervals(asked, name)
        return asked

    def _regridding(self, forecast: xr.Dataset, name: str) -> Regridding:
        assert self.record is not None
        projection = str(forecast["crs"].attrs if "crs" in forecast.coords else "").encode()
        key = (forecast["y"].values.tobytes(), forecast["x"].values.tobytes(), projection)
        if key not in self._regriddings:
            self._regriddings = {key: Regridding.of(forecast, self.record, name)}
        return self._regriddings[key]


def covered_by(best: np.ndarray) -> np.ndarray:
    """Where a stored forecast of (case, lead, ...) reaches: all but the cells and leads that are all NaN."""
    is_given = ~np.isnan(best)
    return is_given.any(axis=1, keepdims=True) & is_given.any(axis=tuple(range(2, best.ndim)), keepdims=True)


def open_stored(source: Forecasts, options: ForecastOptions | None = None) -> dict[str, StoredForecasts]:
    """Group forecasts, given as files, folders, patterns or datasets, by their model or by their label."""
    models: dict[str, StoredForecasts] = {}
    reading, kept = parse_forecast_options(options), 0
    for given, part in (
        source.items() if isinstance(source, Mapping) and not _is_data(source) else [("", source)]
    ):
        for name, forecast, is_file in _each_forecast(part, reading):
            held: Forecast | Path | OtherForecast = forecast
            if isinstance(forecast, OtherForecast):
                label, time, noted = forecast.model, forecast.issue_time, forecast.members[0]
            else:
                label, noted = str(forecast.attrs.get("model", UNNAMED)), forecast
                time = issue_time_of(forecast).as_unit("ns").to_datetime64()
                kept += forecast.nbytes
                held = Path(name).absolute() if is_file and kept > _MOST_BYTES_KEPT else forecast
            label, contents = str(given or label), _contents(forecast)
            model = models.setdefault(label, StoredForecasts({}, contents))
            model.add(time, _Entry(name, held), contents, label)
            model.keep_notes(noted)
    return models


def sort_out_forecasts(files: list[str], forecasts: list[str]) -> tuple[list[str], list[str]]:
    """A shell turns `--forecast out/*.nc` into one forecast and many plain arguments. Put those back."""
    kinds = {(path.parent, path.suffix) for path in map(Path, forecasts) if path.suffix}
    alike = [path for path in map(Path, files) if (path.parent, path.suffix) in kinds]
    strays = {path for path in alike if holds_forecast(path) or holds_run(path)}
    return [name for name in files if Path(name) not in strays], [*forecasts, *map(str, sorted(strays))]


def stored_request(record: Observations, stored: Sequence[StoredForecasts], asked: dict[str, Any]) -> Request:
    """What the forecasts hold, as far as the user asks for nothing else."""
    contents, step = [model.contents for model in stored], step_of(record)
    observed = interval_of(record)
    leads = set.intersection(*(set(own.leads) for own in contents))
    held = sorted(lead // step for lead in leads if not lead % step)
    variables = [name for name in contents[0].variables if not name.startswith("motion")]
    if any(own.interval and own.interval > observed for own in contents):  # such as a model's hourly rain
        variables = [name.replace("rain", "amount") for name in variables if name in _RATES] or variables
    defaults = {
        "lead": max(held, default=1) * step,
        "variables": variables,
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
    request = replace(request, lead_steps=tuple(steps), thresholds=thresholds)
    for model, own in zip(stored, contents, strict=True):
        if not any(own.holds(q, observed) or own.derives(q, request, observed) for q in request.quantities):
            span = f"means over {format_duration(own.interval)}" if own.interval else "rates at an instant"
            raise RainaheadError(
                f"{next(iter(model.entries.values())).name} holds {', '.join(own.variables)}"
                + (f" as {span}" if set(_RATES) & set(own.variables) else "")
                + f", which gives no {' or '.join(request.quantities)} for data over "
                f"{format_duration(observed)}. Leave out --variables, or give every step of the lead."
            )
    return request


def _each_forecast(source: Any, options: ReadOptions) -> Iterator[tuple[str, Forecast | OtherForecast, bool]]:
    """Each one's name and content, and whether it is a file."""
    given, paths = list(source) if isinstance(source, list | tuple) else [source], []
    for number, item in enumerate(given):
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
        elif _is_data(item):
            yield from _in_dataset(_as_dataset(item), f"Forecast {number}", options, is_file=False)
        else:
            raise RainaheadError("forecast takes files or xarray objects: one, a list, or a dict by label.")
    others = {}
    for path in list_files(paths) if paths or not given else ():
        is_known, model = describe_file(Path(path))
        if is_known:
            yield from _in_dataset(read_forecast(path), path, options, is_file=True)
        else:
            others[path] = model
    yield from ((other.name, other, True) for other in forecasts_in_files(others, options))


def _is_data(item: Any) -> bool:
    return isinstance(item, xr.Dataset | xr.DataArray)


def _as_dataset(item: xr.Dataset | xr.DataArray) -> xr.Dataset:
    return item if isinstance(item, xr.Dataset) else item.to_dataset(name=item.name or "rain")


def _in_dataset(
    dataset: xr.Dataset, name: str, options: ReadOptions, *, is_file: bool
) -> Iterator[tuple[str, Forecast | OtherForecast, bool]]:
    if _is_like_ours(dataset):
        yield name, _in_our_units(_with_leads(dataset), name), is_file
    else:
        yield from ((name, other, False) for other in forecasts_in_dataset(dataset, name, options))


def _is_like_ours(dataset: xr.Dataset) -> bool:
    """In its names and axes. Any program may call its variable rain, so that alone does not count."""
    ours = {quantity + suffix for quantity in QUANTITIES for suffix in SUFFIXES} & set(dataset.data_vars)
    if not ours or not _has_times(dataset):
        return False
    if "station" in dataset.dims:
        return True
    axes = {"time", "y", "x", "realization", *(f"{quantity}_threshold" for quantity in QUANTITIES)}
    if not all({"y", "x"} <= set(dataset[name].dims) <= axes for name in ours):
        return False
    is_rain_alone = ours == {"rain"} and "averaging_interval" not in dataset["rain"].attrs
    has_members = any("realization" in dataset[name].dims for name in ours if not name.endswith("_members"))
    return not is_rain_alone and not has_members and dataset["x"].attrs.get("units") != "km"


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


def _contents(forecast: Forecast | OtherForecast) -> _Contents:
    if isinstance(forecast, OtherForecast):
        leads, members = tuple(pd.to_timedelta(forecast.times - forecast.issue_time)), len(forecast.members)
        variable = "rain_members" if members > 1 else "rain"
        return _Contents((variable,), leads, {}, members if members > 1 else 0, forecast.interval)
    axes = {quantity: f"{quantity}_threshold" for quantity in quantities_of(forecast)}
    rates = [own for key, own in forecast.data_vars.items() if str(key).startswith("rain")]
    interval = rates[0].attrs.get("averaging_interval") if rates else None
    return _Contents(
        variables=tuple(sorted(map(str, forecast.data_vars.keys() - {"inputs"}))),
        leads=tuple(pd.to_timedelta(forecast["forecast_period"].values)),
        thresholds={
            name: tuple(forecast[axis].values.tolist())
            for name, axis in axes.items()
            if axis in forecast.dims
        },
        members=forecast.sizes.get("realization", 0),
        interval=pd.Timedelta(interval) if interval else None,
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
    if "amount_start" in forecast.coords:
        starts = np.r_[forecast["forecast_reference_time"].values, forecast["time"].values[:-1]]
        if (forecast["amount_start"].values != starts).any():
            raise RainaheadError(
                f"The amounts of {name} do not run from the issue time through the leads that are scored. "
                "Leave out --every, and make the forecasts without --on-the-clock."
            )


def _of_means(forecast: Forecast, name: str) -> list[str]:
    """The variables that can be averaged: cells' chances and peaks say nothing of those of their mean."""
    keys = [key for key in map(str, forecast) if not key.startswith("peak") and "_probability" not in key]
    if not keys:
        raise RainaheadError(
            f"{name} holds no rain that can be averaged. Make the forecasts for the cells or places that are "
            "scored."
        )
    return keys


def _at_places(forecast: Forecast, places: PlaceWeights, name: str) -> Forecast:
    maps = {key: forecast[key].transpose(..., "y", "x") for key in _of_means(forecast, name)}
    return xr.Dataset(
        {key: ((*own.dims[:-2], "station"), places.means(own.values)) for key, own in maps.items()}
    )


def _check_kind(forecast: xr.Dataset, record: Observations, name: str) -> None:
    if kind_of(forecast) != kind_of(record):
        remedy = "Give the observations that it was made for."
        if kind_of(forecast) == "grid":
            remedy = "Give a grid as the observations, and the gauges with --against."
        raise RainaheadError(
            f"{name} is for a {kind_of(forecast)}, but the data is of a {kind_of(record)}. {remedy}"
        )


def _at_stations(forecast: Forecast, record: Observations, name: str) -> Forecast:
    own, wanted = forecast["station"].values, record["station"].values
    if len(own) == len(wanted) == 1:  # a lone station is named after whichever file it came from
        return forecast.assign_coords(station=wanted)
    if not set(own) & set(wanted):
        raise RainaheadError(f"{name} is for other stations, such as {own[0]}. Give their observations.")
    return forecast.reindex(station=wanted)
