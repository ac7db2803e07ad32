"""Zarr with one map to a chunk."""

from pathlib import Path
from typing import cast

from rainahead.data.forecast import Forecast
from rainahead.formats.writers.cf import encode


def write_zarr(forecast: Forecast, path: Path) -> None:
    """To a store that holds a forecast's earlier leads, this adds the later ones."""
    import zarr
    from numcodecs import Blosc

    stored = encode(forecast).compute()
    if path.exists():
        timeless = [name for name, variable in stored.variables.items() if "time" not in variable.dims]
        group = zarr.open_group(path, mode="r+", use_consolidated=False)
        for name, later in stored.drop_vars(timeless).variables.items():
            cast(zarr.Array, group[str(name)]).append(later.values, axis=later.dims.index("time"))
        zarr.consolidate_metadata(path)
        return
    for variable in stored.data_vars.values():
        if variable.dims[-2:] == ("y", "x"):
            variable.encoding["chunks"] = (*[1] * (variable.ndim - 2), *variable.shape[-2:])
            variable.encoding["compressors"] = [Blosc("lz4", 5, Blosc.NOSHUFFLE)]
    # Version 2 is what GDAL, netCDF and older xarray all open.
    stored.to_zarr(path, zarr_format=2, consolidated=True)
