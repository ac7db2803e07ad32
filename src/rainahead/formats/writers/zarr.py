"""Zarr with one map to a chunk."""

from pathlib import Path

from rainahead.data.forecast import Forecast
from rainahead.formats.writers.cf import encode


def write_zarr(forecast: Forecast, path: Path) -> None:
    from numcodecs import Blosc

    stored = encode(forecast).compute()
    for variable in stored.data_vars.values():
        if variable.dims[-2:] == ("y", "x"):
            variable.encoding["chunks"] = (*[1] * (variable.ndim - 2), *variable.shape[-2:])
            variable.encoding["compressors"] = [Blosc("lz4", 5, Blosc.NOSHUFFLE)]
    # Version 2 is what GDAL, netCDF and older xarray all open.
    stored.to_zarr(path, zarr_format=2, consolidated=True)
