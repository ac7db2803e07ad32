"""xarray objects: Observations already, grids in any CF layout, or stations."""

import numpy as np
import xarray as xr

from rainahead.data.observations import DIMENSIONS, REFERENCE_TIME, UNITS, step_of
from rainahead.formats.grid.cf import cf_layers
from rainahead.formats.grid.layer import Layer
from rainahead.formats.grid.raw import raw_dataset
from rainahead.formats.input_file import errors_naming
from rainahead.formats.options import ReadOptions, SharedOptions
from rainahead.formats.prepared import check_version, from_stored, is_forecast
from rainahead.runtime.errors import RainaheadError

# These leave a record's values as they are.
_HARMLESS_OPTIONS = {"start", "end", "time_pattern"}


def as_dataset(item: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(item, xr.DataArray):
        item = item.to_dataset(name="unnamed" if item.name is None else item.name)
    with errors_naming(label_of(item)):
        check_version(item.attrs)
        has_leads = "forecast_period" in item.coords and item["forecast_period"].ndim
        if is_forecast(item.attrs) or (has_leads and REFERENCE_TIME not in item.coords):
            raise RainaheadError("it is a forecast, not an observation. Give the observed rain.")
    return from_stored(item)


def label_of(dataset: xr.Dataset) -> str:
    return str(dataset.encoding.get("source", "The dataset"))


def passes_through(dataset: xr.Dataset, options: ReadOptions) -> bool:
    """Whether it is Observations still, as attributes outlive slicing and arithmetic, and is to stay so."""
    if "step" not in dataset.attrs or "time" not in dataset.variables or not dataset.data_vars:
        return False
    if options.given - _HARMLESS_OPTIONS or isinstance(options, SharedOptions):
        return False
    dimensions = DIMENSIONS["station" if "station" in dataset.dims else "grid"]
    for name in dataset.data_vars:
        variable = dataset.variables[name]
        if variable.dims != dimensions or variable.dtype != np.float32 or not variable.size:
            return False
        if name in UNITS and variable.attrs.get("units", UNITS[str(name)]) != UNITS[str(name)]:
            return False
    return _is_on_step(dataset) and ("station" in dataset.dims or _is_north_up(dataset))


def object_layers(dataset: xr.Dataset, options: ReadOptions) -> list[Layer]:
    if "station" in dataset.dims:
        return []
    with errors_naming(label := label_of(dataset)):
        return cf_layers(raw_dataset(dataset, label=label, format="xarray"), options)


def _is_on_step(dataset: xr.Dataset) -> bool:
    times = dataset.variables["time"].values
    try:
        step = step_of(dataset).value
    except (ValueError, TypeError):
        return False
    if times.dtype != "datetime64[ns]" or step <= 0:
        return False
    spacings = np.diff(times.view(np.int64))
    if not spacings.size:
        return True
    is_thinned = spacings.size > 1 and spacings.min() > step
    return bool(spacings.min() > 0 and not is_thinned and not (spacings % step).any())


def _is_north_up(dataset: xr.Dataset) -> bool:
    if "y" not in dataset.variables or "x" not in dataset.variables:
        return False
    y, x = (dataset.variables[axis] for axis in ("y", "x"))
    rows, columns = y.values, x.values
    is_marked = x.attrs.get("units") in ("m", "degrees_east")
    return bool(is_marked and rows[0] >= rows[-1] and (columns[0] <= columns[:2]).all())
