"""GeoTIFF: one frame a file, with its time in the name."""

import math
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rainahead.formats.grid.axes import SMALLEST_CELL_M, Grid, grid_from_corner
from rainahead.formats.grid.layer import Layer, Packing, one_time
from rainahead.formats.grid.projections import parse_projection
from rainahead.formats.input_file import InputFile
from rainahead.formats.options import ReadOptions
from rainahead.formats.prepared import is_forecast
from rainahead.formats.stamps import TIME_FROM_NAME, time_in_name
from rainahead.runtime.errors import RainaheadError, import_extra

_MOST_BANDS = 16


def geotiff_layers(file: InputFile, options: ReadOptions) -> list[Layer] | None:
    """One layer a band; None for a forecast of ours."""
    with file.opened(_open) as image:
        tags = {key.lower(): value for key, value in image.tags().items()}
        if is_forecast(tags):
            return None
        if image.count > _MOST_BANDS:
            raise RainaheadError(
                f"it has {image.count} bands. Give a file for each time, named by that time."
            )
        grid, times = _grid(image), one_time(time_in_name(file.name, options.time_pattern))
        layers, attrs = [], {"notes": TIME_FROM_NAME}
        for band, described in enumerate(image.descriptions):
            own = tags | {key.lower(): value for key, value in image.tags(band + 1).items()}
            units = image.units[band] or own.get("units") or own.get("unit")
            name = described if described and image.descriptions.count(described) == 1 else f"band{band + 1}"
            read = partial(_read, file, band + 1)
            layers.append(
                Layer(
                    file.label, "GeoTIFF", name, times, grid, read, _packing(image, band), units, attrs=attrs
                )
            )
        return layers


def _open(path: Path) -> Any:
    rasterio = import_extra("rasterio", extra="geotiff", purpose="Reading GeoTIFF")
    # GDAL would list the whole folder for each file, in search of companions.
    with warnings.catch_warnings(action="ignore"), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
        return rasterio.open(path, driver="GTiff")


def _grid(image: Any) -> Grid:
    width, shear_x, left, shear_y, height, top = image.transform[:6]
    if image.transform.is_identity or shear_x or shear_y:
        raise RainaheadError("it is not georeferenced with north up. Warp it first, as with gdalwarp.")
    if image.crs:
        projection = parse_projection(image.crs.to_wkt())
        place, metres = projection.place, projection.metres_per_unit
    elif abs(width) >= SMALLEST_CELL_M:
        place, metres = {"in_degrees": False}, 1.0
    else:
        raise RainaheadError("it has no coordinate system. Give it one, as with gdal_edit -a_srs.")
    left, top, width, height = (metres * length for length in (left, top, width, height))
    return grid_from_corner(image.shape, left=left, top=top, width=width, height=height, **place)


def _packing(image: Any, band: int) -> Packing:
    dtype, code = np.dtype(image.dtypes[band]), image.nodatavals[band]
    if dtype.kind not in "fiu":
        raise RainaheadError(f"it holds {dtype} values, which are no rain. Give another file.")
    if code is None and dtype.kind in "iu":
        code = np.iinfo(dtype).max
    missing = () if code is None or math.isnan(code) else (code,)
    return Packing(image.scales[band], image.offsets[band], missing, whole_numbers=dtype.kind in "iu")


def _read(file: InputFile, band: int, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    with file.opened(_open) as image:
        stored = image.read(band, window=((rows.start, rows.stop), (columns.start, columns.stop)))
    file.release()
    return stored[None]
