"""From whatever a user has to Observations."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from rainahead.data.observations import Observations, make_observations
from rainahead.formats.options import ReadOptions

One: TypeAlias = str | os.PathLike[str] | xr.Dataset | xr.DataArray | pd.DataFrame
Source: TypeAlias = One | Sequence[One]


def read_record(
    source: Source, options: ReadOptions, *, until: pd.Timestamp | None = None, frames: int | None = None
) -> Observations:
    return read_records(source, options)[0].sel(time=slice(None, until))


def read_records(source: Source, options: ReadOptions) -> list[Observations]:
    records = []
    stations: list[Any] = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if isinstance(item, xr.DataArray):
            item = item.to_dataset(name=item.name or "rain")
        if isinstance(item, xr.Dataset) and ("step" in item.attrs or "y" in item.dims):
            records.append(item if "step" in item.attrs else make_observations(item))
        elif isinstance(item, xr.Dataset | pd.DataFrame):
            stations.append(item)
        else:
            for path in map(Path, sorted(glob.glob(os.fspath(item)))):  # type: ignore[arg-type]  # noqa: PTH207
                if path.is_dir() and path.suffix != ".zarr":
                    records += read_records(sorted(path.iterdir()), options)
                elif (
                    path.suffix in (".nc", ".zarr")
                    and "y" in (opened := xr.open_dataset(path, cache=False)).dims
                ):
                    rain = opened["rain"].astype("float32")
                    records.append(make_observations(opened.assign(rain=rain)))
                else:
                    stations.append(path)
    if stations:
        from rainahead.formats.station.reading import read_stations

        records.append(read_stations(stations, options))
    return records
