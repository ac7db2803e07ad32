"""Station data in pandas and xarray objects, as readings."""

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import UNITS, notes_of
from rainahead.data.unplaced import UNPLACED
from rainahead.data.variables import VARIABLES
from rainahead.data.windows import has_gauge
from rainahead.formats.objects import passes_through
from rainahead.formats.options import ReadOptions
from rainahead.formats.station.columns import requests
from rainahead.formats.station.headers import meaning_of
from rainahead.formats.station.providers import provider_by_headers
from rainahead.formats.station.rain_columns import units_of_rain
from rainahead.formats.station.readings import PLACE, PRESSURE_QUESTION, Findings, Readings, readings_of
from rainahead.formats.station.table import read_table
from rainahead.runtime.errors import RainaheadError

_BY_STANDARD_NAME = {standard: name for name, known in VARIABLES.items() for standard in known.standard_names}


def read_frame(frame: pd.DataFrame, options: ReadOptions, *, naive_is_utc: bool) -> Readings:
    """The index may hold time and station. In Python, a datetime without a zone is UTC."""
    notes = notes_of(frame)
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([" ".join(map(str, names)) for names in frame.columns], axis=1)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(frame.index.to_timestamp(how="end").ceil("s").rename("time"))
    if frame.index.nlevels > 1 or frame.index.dtype.kind not in "iu":
        is_unnamed_time = frame.index.dtype.kind == "M" and not frame.index.name
        frame = frame.rename_axis("time") if is_unnamed_time else frame
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    readings = read_table(frame, options)
    readings.notes.extend(notes)
    if naive_is_utc and any(dtype.kind == "M" for dtype in frame.dtypes):
        readings.findings.questions.pop("timezone", None)
    return readings


def read_dataset(dataset: xr.Dataset, options: ReadOptions) -> Readings:
    """Series along time, or along time and one dimension of stations, as in CF's timeSeries."""
    if "station" in dataset.dims and passes_through(dataset, ReadOptions.parse()):
        return _record_as_readings(dataset, options)
    time = next((name for name in dataset.dims if dataset[name].dtype.kind == "M"), None)
    series = {name: values for name, values in dataset.data_vars.items() if time in values.dims}
    series = {
        name: values for name, values in series.items() if values.dtype.kind in "fiu" and values.ndim < 3
    }
    across = {name for values in series.values() for name in values.dims if name != time}
    if not series or len(across) > 1:
        raise RainaheadError(
            f"its dimensions ({', '.join(map(str, dataset.dims))}) are neither a grid's nor a time "
            "with at most one dimension of stations. Reshape it to (time, station)."
        )
    station = across.pop() if across else "station"
    if station not in dataset.dims:
        dataset = dataset.expand_dims(station)
    fixed = [name for name in dataset.variables if set(dataset[name].dims) <= {station} and _is_place(name)]
    sizes = {station: dataset.sizes[station], time: dataset.sizes[time]}
    columns = {
        "time": pd.DatetimeIndex(np.tile(dataset[time].values, sizes[station]), tz="UTC"),
        "station": np.repeat(_station_names(dataset, station, options), sizes[time]),
    }
    keeps_names = bool(provider_by_headers(list(map(str, series))).name)
    for name in (*series, *fixed):
        header = _header(str(name), dataset, options, keeps_name=keeps_names)
        columns[header] = dataset[name].variable.set_dims(sizes).values.ravel()
    readings = read_table(pd.DataFrame(columns), options)
    readings.notes.extend(notes_of(dataset) if "step" in dataset.attrs else ())
    readings.is_borrowed = not has_gauge(dataset)
    return readings


def _record_as_readings(record: xr.Dataset, options: ReadOptions) -> Readings:
    """A record that is to be merged or completed."""
    names = [str(name) for name in record["station"].values]
    unplaced = [name for name in UNPLACED if name in record.coords and "rain" in record]
    values = {
        str(name): record.variables[name].transpose("station", "time").values.ravel()
        for name in (*record.data_vars, *unplaced)
    }
    findings = Findings()
    if (rain := values.pop("rain", None)) is not None:
        units = units_of_rain("its rain", "mm/h", rain, options, findings, example="mm/h")
        values = {f"rain_{units.kind}": rain * units.scale} | values
    stations = pd.Categorical.from_codes(np.repeat(np.arange(len(names)), record.sizes["time"]), names)
    readings = readings_of(np.tile(record["time"].values, len(names)), stations, values, findings=findings)
    for name in set(PLACE) & set(record.coords):
        is_ellipsoidal = record[name].attrs.get("above") == "ellipsoid"
        readings.places["ellipsoidal_height" if is_ellipsoidal else name] = record[name].values.astype(
            np.float64
        )
    readings.notes.extend(notes_of(record))
    readings.is_borrowed = not has_gauge(record)
    readings.pressure_question = record.encoding.get(PRESSURE_QUESTION, "")
    readings.units = {
        str(k): v.attrs["units"] for k, v in record.items() if k not in UNITS and "units" in v.attrs
    }
    readings.attrs = {
        "stamps": "end",
        **record.attrs,
        **(record["rain_peak"].attrs if "rain_peak" in record else {}),
    }
    return readings


def _is_place(name: object) -> bool:
    meaning = meaning_of(str(name))
    return meaning is not None and meaning.variable in PLACE


def _station_names(dataset: xr.Dataset, station: object, options: ReadOptions) -> np.ndarray:
    labels = [
        name for name, values in dataset.variables.items() if values.attrs.get("cf_role") == "timeseries_id"
    ]
    label = next(iter(labels), station)
    if label not in dataset.variables and dataset.sizes[station] == 1:
        return np.array([""], dtype=object)
    cells = np.atleast_1d(dataset[label].values).tolist()
    return np.array(
        [cell.decode(options.encoding) if isinstance(cell, bytes) else str(cell) for cell in cells], object
    )


def _header(name: str, dataset: xr.Dataset, options: ReadOptions, *, keeps_name: bool) -> str:
    """A standard name says what a variable is, unless several share it, like a mean and a maximum."""
    attrs = dataset[name].attrs
    standard = str(attrs.get("standard_name", ""))
    is_alone = sum(other.attrs.get("standard_name") == standard for other in dataset.variables.values()) == 1
    is_asked_for = any(request.startswith(name) for request in requests(options).values())
    if is_alone and not (is_asked_for or keeps_name):
        if meaning_of(standard) and (standard in _BY_STANDARD_NAME or not meaning_of(name)):
            name = standard
        else:
            name = _BY_STANDARD_NAME.get(standard, name)
    return f"{name} [{attrs['units']}]" if attrs.get("units") else name
