"""A forecast as the CF conventions store it, for NetCDF and Zarr alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from rainahead.data.forecast import Forecast
from rainahead.data.geometry import is_geographic
from rainahead.data.observations import kind_of
from rainahead.formats.writers.contents import issue_time_of

LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}
LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
_STATION_ATTRS = {
    "station": {"long_name": "station name", "cf_role": "timeseries_id"},
    "latitude": LATITUDE,
    "longitude": LONGITUDE,
    "height": {"standard_name": "altitude", "units": "m", "positive": "up"},
    "area_km2": {"long_name": "area of the place", "units": "km2"},
    "in_view": {"long_name": "share of the place that was observed at the issue time", "units": "1"},
    "inputs": {"long_name": "inputs that were present"},
}
_SECOND = np.timedelta64(1, "s")


def encode(forecast: Forecast) -> xr.Dataset:
    """Only numbers and text, with the attributes that turn them back. The rain is not copied."""
    stored = forecast.drop_encoding().copy()
    issued = issue_time_of(forecast)
    since = {"units": f"seconds since {issued:%Y-%m-%d %H:%M:%S}", "calendar": "standard"}
    described = _grid_attrs(forecast) if kind_of(forecast) == "grid" else _STATION_ATTRS
    coords = {}
    for name, coordinate in stored.coords.items():
        values, attrs = coordinate.values, {**coordinate.attrs, **described.get(str(name), {})}
        if values.dtype.kind == "M":
            values, attrs = (values - issued.to_datetime64()) / _SECOND, attrs | since
        elif values.dtype.kind == "m":  # dtype makes xarray give durations back
            values, attrs = values / _SECOND, attrs | {"units": "seconds", "dtype": "timedelta64[ns]"}
        elif values.dtype.kind in "OUT":
            values = np.where(coordinate.isnull().values, "", values.astype(object)).astype(str)
        elif values.dtype.kind in "iub":
            values = values.astype(np.int32)
        if name == "crs":
            attrs = complete_grid_mapping(attrs)
        if "standard_name" not in attrs:
            attrs.setdefault("long_name", name)
        attrs.pop("bounds", None)
        coords[name] = (coordinate.dims, values, attrs)
    stored = stored.assign_coords(coords)
    stored.attrs = {"history": f"Forecast by {forecast.attrs.get('model', 'Rainahead')}"} | forecast.attrs
    if kind_of(forecast) == "station" and {"latitude", "longitude"} <= set(coords):
        stored.attrs["featureType"] = "timeSeries"
    return stored


def complete_grid_mapping(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Add the attributes that CF requires and pyproj leaves out."""
    complete = dict(attrs)
    if complete.get("grid_mapping_name") == "polar_stereographic":
        pole = float(np.copysign(90, complete.get("standard_parallel", 90)))
        complete.setdefault("latitude_of_projection_origin", pole)
        complete.setdefault("false_easting", 0.0)
        complete.setdefault("false_northing", 0.0)
    if "azimuth_of_central_line" in complete:  # the IOOS checker knows it by this name
        complete["azimuth"] = complete["azimuth_of_central_line"]
    return complete


def _grid_attrs(grid: Forecast) -> dict[str, dict[str, str]]:
    if not is_geographic(grid):
        x, y = ({"standard_name": f"projection_{axis}_coordinate", "units": "m"} for axis in "xy")
    elif "crs" in grid.coords and "grid_north_pole_latitude" in grid["crs"].attrs:
        x, y = ({"standard_name": f"grid_{axis}", "units": "degrees"} for axis in ("longitude", "latitude"))
    else:
        x, y = LONGITUDE, LATITUDE
    return {"x": x | {"axis": "X"}, "y": y | {"axis": "Y"}, "time": {"axis": "T"}}
