"""Zarr stores."""

import math
import os
import warnings
from pathlib import Path
from typing import Any

import xarray as xr
from xarray.backends.zarr import ZarrBackendEntrypoint

from rainahead.formats.prepared import VERSION_KEY, check_version


def open_zarr(path: Path) -> xr.Dataset:
    """Lazy, with nothing decoded."""
    # xarray.open_dataset would first import every other installed backend.
    steps: dict[str, Any] = dict.fromkeys(("mask_and_scale", "decode_times", "decode_coords"), False)
    with warnings.catch_warnings(action="ignore"):
        dataset = ZarrBackendEntrypoint().open_dataset(os.fspath(path), decode_timedelta=False, **steps)
    check_version(dataset.attrs)
    if VERSION_KEY in dataset.attrs:
        _check_complete(path, dataset)
    return dataset


def _check_complete(path: Path, dataset: xr.Dataset) -> None:
    """Zarr reads an absent chunk as empty. `prepare` writes them all, so one that is absent was lost."""
    for name, variable in dataset.variables.items():
        if variable.ndim > 1 and (path / str(name) / ".zarray").exists():
            sizes = zip(variable.shape, variable.encoding["chunks"], strict=True)
            found = sum(not chunk.startswith(".") for chunk in os.listdir(path / str(name)))  # noqa: PTH208
            if found < math.prod(math.ceil(size / chunk) for size, chunk in sizes):
                raise EOFError(f"chunks of {name} are missing")
