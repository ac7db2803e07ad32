"""NetCDF-4 that every reader opens, written at the speed of the disk.

HDF5 deflates on one core with zlib, which takes longer than making the forecast. So the netCDF library
lays out the file, and the maps go in as finished chunks, deflated without loss by ISA-L on all cores.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib

from rainahead.data.forecast import Forecast
from rainahead.formats.writers.cf import encode

_MOST_THREADS = 8


def write_netcdf(forecast: Forecast, path: Path) -> None:
    store_netcdf(encode(forecast), path)


def store_netcdf(stored: xr.Dataset, path: Path) -> None:
    """Write a dataset of plain numbers and text as it is."""
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(stored.attrs)
        for dimension, size in stored.sizes.items():
            file.createDimension(str(dimension), size)
        for name in stored.variables:
            _define(file, stored, str(name))
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with h5py.File(path, "r+") as file, ThreadPoolExecutor(threads) as pool:
        for name, variable in stored.variables.items():
            if _is_maps(variable):
                _fill(file[name], variable.values, pool)


def _is_maps(variable: xr.Variable) -> bool:
    return variable.dims[-2:] == ("y", "x") and variable.dtype.kind == "f"


def _define(file: netCDF4.Dataset, stored: xr.Dataset, name: str) -> None:
    variable = stored.variables[name]
    dimensions, attrs = tuple(map(str, variable.dims)), dict(variable.attrs)
    if name in stored.data_vars:
        beside = [str(other) for other in stored[name].coords if other not in stored.dims]
        attrs |= {"coordinates": " ".join(beside)} if beside else {}
    is_float = variable.dtype.kind == "f"
    fill = np.nan if is_float and name in stored.data_vars else None
    if _is_maps(variable):
        chunk = (*[1] * (variable.ndim - 2), *variable.shape[-2:])
        created = file.createVariable(
            name,
            variable.dtype,
            dimensions,
            "zlib",
            complevel=1,
            shuffle=False,
            chunksizes=chunk,
            fill_value=fill,
        )
    elif variable.dtype.kind == "U":
        # As characters: CF takes a string variable that is named like its dimension for numbers.
        letters = np.char.encode(variable.values, "utf-8")
        file.createDimension(f"{name}_length", letters.itemsize)
        created = file.createVariable(name, "S1", (*dimensions, f"{name}_length"))
        created[...] = letters[..., None].view("S1")
        attrs["_Encoding"] = "utf-8"
    else:
        created = file.createVariable(name, variable.dtype, dimensions, fill_value=fill)
        created[...] = variable.values
    created.setncatts(attrs)


def _fill(target: h5py.Dataset, values: np.ndarray, pool: ThreadPoolExecutor) -> None:
    def deflate(index: tuple[int, ...]) -> bytes:
        return isal_zlib.compress(np.ascontiguousarray(values[index], target.dtype).data, 1)

    indices = list(np.ndindex(values.shape[:-2]))
    for index, chunk in zip(indices, pool.map(deflate, indices), strict=True):
        target.id.write_direct_chunk((*index, 0, 0), chunk)
