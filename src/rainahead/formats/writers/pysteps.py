"""NetCDF in the layout of pysteps' exporter, for chains that were built on it."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from rainahead.data.forecast import Forecast
from rainahead.data.geometry import projection_of
from rainahead.formats.writers.cf import LATITUDE, LONGITUDE, encode
from rainahead.formats.writers.netcdf import store_netcdf
from rainahead.runtime.errors import RainaheadError


def write_pysteps(forecast: Forecast, path: Path) -> None:
    """The members if there are any, or else the best map."""
    name = next((name for name in ("rain_members", "rain", "rain_mean") if name in forecast), None)
    if name is None:
        raise RainaheadError("pysteps' layout holds rain rates. Ask for the variable rain or rain_members.")
    encoded = encode(forecast[[name]])
    rates = encoded[name].reset_coords(drop=True)
    rates.attrs = {"long_name": "precipitation rate", "units": "mm h-1"}
    if name == "rain_members":
        numbers = np.arange(1, rates.sizes["realization"] + 1, dtype=np.int32)
        rates = rates.rename(realization="ens_number").assign_coords(
            ens_number=("ens_number", numbers, {"standard_name": "realization", "units": "1"})
        )
    stored = xr.Dataset({"precip_intensity": rates}, attrs=encoded.attrs)
    store_netcdf(_with_place(stored, encoded), path)


def _with_place(stored: xr.Dataset, encoded: xr.Dataset) -> xr.Dataset:
    if (projection := projection_of(encoded)) is None:
        return stored
    import pyproj

    to_degrees = pyproj.Transformer.from_crs(projection, 4326, always_xy=True)
    longitude, latitude = to_degrees.transform(*np.meshgrid(stored["x"].values, stored["y"].values))
    stored = stored.assign_coords(
        lon=(("y", "x"), longitude, LONGITUDE), lat=(("y", "x"), latitude, LATITUDE)
    )
    with warnings.catch_warnings(action="ignore"):  # a PROJ string says less than WKT; pysteps takes no other
        stored.attrs["projection"] = projection.to_proj4().removesuffix(" +type=crs")
    if "crs" in encoded.coords:
        # pysteps finds the projection by the variable's name.
        mapping = encoded["crs"].attrs.get("grid_mapping_name", "crs")
        stored[mapping] = encoded["crs"].variable
        stored["precip_intensity"].attrs["grid_mapping"] = mapping
    return stored
