"""GDAL, through rasterio."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rainahead.runtime.errors import import_extra
from rainahead.runtime.isolation import allow_time


@dataclass(frozen=True)
class Band:
    description: str | None
    dtype: str
    units: str | None
    scale: float
    offset: float
    nodata: float | None
    tags: dict[str, str]


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    transform: tuple[float, ...] | None
    wkt: str | None
    tags: dict[str, str]
    bands: list[Band]


def open_file(path: Path) -> Any:
    rasterio = import_extra("rasterio", extra="geotiff", purpose="Reading GeoTIFF")
    # GDAL would list the whole folder for each file, in search of companions.
    with warnings.catch_warnings(action="ignore"), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        return rasterio.open(path, driver="GTiff")


def header(image: Any) -> Header:
    tags = map(image.tags, image.indexes)
    bands = map(
        Band,
        image.descriptions,
        image.dtypes,
        image.units,
        image.scales,
        image.offsets,
        image.nodatavals,
        tags,
    )
    transform = None if image.transform.is_identity else tuple(image.transform[:6])
    return Header(
        image.shape, transform, image.crs.to_wkt() if image.crs else None, image.tags(), list(bands)
    )


def window(image: Any, band: int, rows: slice, columns: slice) -> np.ndarray:
    allow_time(4 * image.height * image.width)
    return image.read(band, window=((rows.start, rows.stop), (columns.start, columns.stop)))
