"""NetCDF files, through netCDF4 itself: opening with xarray costs more than decoding a radar frame."""

import math
from functools import partial
from typing import Any

import numpy as np

from rainahead.formats.grid.libraries import netcdf
from rainahead.formats.grid.raw import RawDataset, RawVariable
from rainahead.formats.input_file import InputFile


def open_netcdf(file: InputFile) -> RawDataset:
    group, headers, attrs = file.call(netcdf.open_file, netcdf.header)
    variables = {
        name: RawVariable(dims, shape, dtype, own, partial(_take, file, group, name, math.prod(shape)))
        for name, (dims, shape, dtype, own) in headers.items()
    }
    return RawDataset(file.label, "NetCDF", variables, attrs)


def _take(file: InputFile, group: str | None, name: str, size: int, key: Any) -> np.ndarray:
    values = file.call(netcdf.open_file, netcdf.take, group, name, key)
    if np.ndim(values) > 1 and key is not ... and np.size(values) == size:
        file.release()
    return values
