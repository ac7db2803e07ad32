"""GeoTIFF: one frame a file, with its time in the name or in FMI's metadata."""

import math
import re
from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd

from rainahead.formats.grid.axes import SMALLEST_CELL_M, Grid, grid_from_corner
from rainahead.formats.grid.layer import Layer, Packing, one_time
from rainahead.formats.grid.libraries import gdal
from rainahead.formats.grid.projections import parse_projection
from rainahead.formats.input_file import InputFile
from rainahead.formats.options import ReadOptions
from rainahead.formats.prepared import is_forecast
from rainahead.formats.stamps import TIME_FROM_NAME, time_in_name
from rainahead.runtime.errors import RainaheadError

_MOST_BANDS = 16
_ITEM = re.compile(r'<Item name="([^"]*)"([^<>]*)>([^<]*)</Item>')
# GDAL drops an item's unit, unless the list of items is itself the text of an item.
_FMI_UNITS = {"corrected reflectivity": "dBZ", "reflectivity": "dBZ", "precipitation accumulation": "mm"}


def geotiff_layers(file: InputFile, options: ReadOptions) -> list[Layer] | None:
    """One layer a band; None for a forecast of ours."""
    image: gdal.Header = file.call(gdal.open_file, gdal.header)
    tags = _plain(image.tags)
    if is_forecast(tags):
        return None
    if len(image.bands) > _MOST_BANDS:
        raise RainaheadError(
            f"it has {len(image.bands)} bands. Give a file for each time, named by that time."
        )
    grid, observed = _grid(image), tags.get("observation time", "")
    if re.fullmatch(r"\d{12}", observed) and not options.time_pattern:
        time, attrs = datetime.strptime(observed, "%Y%m%d%H%M"), {}
    else:
        time, attrs = time_in_name(file.name, options.time_pattern), {"notes": TIME_FROM_NAME}
    layers, names = [], [band.description for band in image.bands]
    for number, band in enumerate(image.bands, 1):
        own = tags | _plain(band.tags)
        stated = (band.units, *map(own.get, ("units", "unit", "quantity unit")))
        layers.append(
            Layer(
                file.label,
                "GeoTIFF",
                band.description
                if band.description and names.count(band.description) == 1
                else f"band{number}",
                one_time(time),
                grid,
                partial(_read, file, number),
                _packing(band, own),
                next(filter(None, stated), _FMI_UNITS.get(own.get("quantity", "").lower())),
                interval=_accumulation_time(own),
                attrs=attrs,
            )
        )
    return layers


def _plain(tags: dict[str, str]) -> dict[str, str]:
    """By lower-case name. FMI nests its items in one, and gives a unit beside the value."""
    plain = {name.lower(): value for name, value in tags.items()}
    for name, marks, value in _ITEM.findall(plain.get("gdal_metadata", "")):
        plain[name.lower()] = value.strip()
        if unit := re.search(r'unit="([^"]*)"', marks):
            plain[f"{name.lower()} unit"] = unit[1]
    return plain


def _accumulation_time(tags: dict[str, str]) -> pd.Timedelta | None:
    length, unit = tags.get("accumulation time", ""), tags.get("accumulation time unit")
    return pd.Timedelta(length + unit) if unit in ("h", "min") and re.fullmatch(r"[1-9]\d*", length) else None


def _grid(image: gdal.Header) -> Grid:
    if not image.transform or image.transform[1] or image.transform[3]:
        raise RainaheadError("it is not georeferenced with north up. Warp it first, as with gdalwarp.")
    width, _, left, _, height, top = image.transform
    if image.wkt:
        projection = parse_projection(image.wkt)
        place, metres = projection.place, projection.metres_per_unit
    elif abs(width) >= SMALLEST_CELL_M:
        place, metres = {"in_degrees": False}, 1.0
    else:
        raise RainaheadError("it has no coordinate system. Give it one, as with gdal_edit -a_srs.")
    left, top, width, height = (metres * length for length in (left, top, width, height))
    return grid_from_corner(image.shape, left=left, top=top, width=width, height=height, **place)


def _packing(band: gdal.Band, tags: dict[str, str]) -> Packing:
    dtype = np.dtype(band.dtype)
    if dtype.kind not in "fiu":
        raise RainaheadError(f"it holds {dtype} values, which are no rain. Give another file.")
    is_whole, scale, offset = dtype.kind in "iu", band.scale, band.offset
    if is_whole and (scale, offset) == (1, 0):  # the tags of a file that was unpacked to floats are stale
        scale = float(tags.get("gain", tags.get("scale_factor", 1)))
        offset = float(tags.get("offset", tags.get("add_offset", 0)))
    no_echo = (float(tags["undetect"]),) if is_whole and "undetect" in tags else ()
    codes = {float(code) for code in (band.nodata, tags.get("nodata")) if code is not None} - {*no_echo}
    if is_whole and not codes:
        codes = {float(np.iinfo(dtype).max)} - {*no_echo}
    missing = tuple(code for code in codes if not math.isnan(code))
    return Packing(scale, offset, missing, no_echo, whole_numbers=is_whole)


def _read(file: InputFile, band: int, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    stored = file.call(gdal.open_file, gdal.window, band, rows, columns)
    file.release()
    return stored[None]
