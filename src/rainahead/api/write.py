"""`rainahead.write`"""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import xarray as xr

from rainahead.data.forecast import Forecast
from rainahead.data.observations import Observations, kind_of
from rainahead.data.points import Points, parse_points
from rainahead.formats.forecasts import GIF_COMMENT, holds_forecast, is_forecast_table, open_forecast_store
from rainahead.formats.listing import ZARR_MARKS, list_files
from rainahead.formats.reading import Source
from rainahead.formats.writers.contents import PAST_FRAMES, issue_time_of, quantities_of
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.products.places import at_points
from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.outputs import PathLike, holds_data, whole_output

# Each writer loads when it is first needed.
_WRITERS = {
    ".nc": "formats.writers.netcdf:write_netcdf",
    ".zarr": "formats.writers.zarr:write_zarr",
    ".tif": "formats.writers.geotiff:write_geotiff",
    ".csv": "formats.writers.tables:write_csv",
    ".json": "formats.writers.tables:write_json",
    ".png": "report.pictures:write_png",
    ".gif": "report.pictures:write_gif",
}
_LAYOUTS = {"cf": _WRITERS[".nc"], "pysteps": "formats.writers.pysteps:write_pysteps"}
_SPELLINGS = {".tiff": ".tif", ".nc4": ".nc"}
PICTURES = (".png", ".gif")


def write(
    forecast: Forecast,
    path: PathLike,
    *,
    point: Points | None = None,
    layout: str | None = None,
    observations: Observations | None = None,
) -> None:
    """Write a forecast as its suffix says: .nc, .zarr, .tif, .csv, .json, .png or .gif.

    `point` is a latitude and longitude on a grid, or a list of them, and only those cells are written;
    .tif and .gif keep the whole map.
    `layout="pysteps"` gives NetCDF as pysteps writes it. With `observations`, as `read` gives
    them, a picture starts in the past.
    """
    if not isinstance(forecast, xr.Dataset) or "forecast_reference_time" not in forecast.coords:
        raise RainaheadError("write takes what `rainahead.forecast` gives, and then a path.")
    if "time" not in forecast.dims and "time" in forecast.coords:
        raise RainaheadError(
            "A forecast keeps its time dimension. Pick one lead like forecast.isel(time=[-1])."
        )
    check_output(path, point=point, layout=layout)
    check_contents(forecast, path, point=point, layout=layout)
    suffix = suffix_of(path)
    writer = _LAYOUTS[_layout(layout)] if suffix == ".nc" else _WRITERS[suffix]
    module, function = writer.split(":")
    extras = {"observations": observations, "point": point} if suffix in PICTURES else {}
    if point is not None and suffix != ".tif" and suffix not in PICTURES:
        forecast = at_points(forecast, point)
    with whole_output(path, replaces_folder_with=ZARR_MARKS if suffix == ".zarr" else ()) as temporary:
        getattr(import_module(f"rainahead.{module}"), function)(forecast, temporary, **extras)


def write_as_it_comes(parts: Iterable[Forecast], path: PathLike) -> Forecast:
    """Write a forecast's consecutive leads to Zarr, holding one at a time, and open the whole lazily."""
    from rainahead.formats.writers.zarr import write_zarr

    with whole_output(path, replaces_folder_with=ZARR_MARKS) as temporary:
        for part in parts:
            write_zarr(part, temporary)
            del part  # or it would stay beside the next
    return open_forecast_store(path)


def recent_past(source: Source, forecast: Forecast, **reading: Any) -> Observations:
    """Read as much of the time before a forecast as its pictures show."""
    return read_input(
        source, InputOptions.parse(**reading), until=issue_time_of(forecast), frames=PAST_FRAMES
    )


def suffix_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    return _SPELLINGS.get(suffix, suffix)


def check_output(
    path: PathLike, *, point: Points | None = None, layout: str | None = None, inputs: Sequence[PathLike] = ()
) -> None:
    """Refuse what can be told before the forecast is made. `inputs` are files, folders or patterns."""
    suffix, target = suffix_of(path), Path(path).expanduser().resolve()
    if suffix not in _WRITERS:
        raise RainaheadError(
            f"Cannot tell the format of {path}. End its name in one of: {', '.join(_WRITERS)}."
        )
    if suffix == ".tif":
        import_extra("rasterio", extra="geotiff", purpose="Writing GeoTIFF")
    if point is not None:
        parse_points(point)
    if _layout(layout) == "pysteps" and suffix == ".nc" and point is not None:
        raise RainaheadError(f"{path}: pysteps' layout holds a whole grid. Leave out point or layout.")
    if not holds_data(target):
        return
    # Nothing tells an earlier chart from another picture, or what a damaged file once held.
    may_be_ours = suffix == ".png" or (suffix == ".nc" and _is_damaged_netcdf(target))
    if _is_input(target, inputs) if may_be_ours else not _is_earlier_forecast(target, suffix):
        raise RainaheadError(
            f"{path} holds data that is no forecast, and would be lost. Choose another output."
        )


def check_contents(
    forecast: Forecast, path: PathLike, *, point: Points | None = None, layout: str | None = None
) -> None:
    """Refuse a format that cannot hold this forecast."""
    suffix, is_grid = suffix_of(path), kind_of(forecast) == "grid"
    if point is not None:
        at_points(forecast, point)
    if suffix in PICTURES and not quantities_of(forecast):
        raise RainaheadError(f"{path}: this forecast holds no rain to draw. Add rain to its variables.")
    if is_grid and point is None and suffix in (".csv", ".json"):
        raise RainaheadError(
            f"{path}: a table holds places, and this forecast is a grid. "
            "Pick a place with --point LAT,LON, or write .nc, .zarr or .tif."
        )
    if not is_grid and (suffix in (".tif", ".gif") or (suffix, _layout(layout)) == (".nc", "pysteps")):
        raise RainaheadError(
            f"{path}: this format holds maps, and the forecast is for stations. "
            "Write .csv, .json, .png, .zarr or plain .nc."
        )


def _layout(layout: str | None) -> str:
    name = str(layout or "cf").lower()
    if name not in _LAYOUTS:
        raise RainaheadError(f"There is no layout {layout!r}. Choose from: {', '.join(_LAYOUTS)}.")
    return name


def _is_damaged_netcdf(target: Path) -> bool:
    """As a power cut leaves it: cut short, or filled with zeros."""
    with suppress(OSError), target.open("rb") as file:
        return file.read(4) in (b"\x89HDF", bytes(4)) and holds_forecast(target) is None
    return False


def _is_input(target: Path, inputs: Sequence[PathLike]) -> bool:
    files = list_files([str(source) for source in inputs]) if inputs else []
    return any(Path(file).exists() and target.samefile(file) for file in files)


def _is_earlier_forecast(target: Path, suffix: str) -> bool:
    if suffix == ".tif":
        import rasterio

        with suppress(OSError), warnings.catch_warnings(action="ignore"), rasterio.open(target) as file:
            return file.tags().get("title") == "Rain forecast"
        return False
    if suffix in (".nc", ".zarr"):
        return holds_forecast(target) is True
    if target.is_dir():
        return False
    if suffix == ".gif":  # some radars come as GIF
        return GIF_COMMENT in target.read_bytes()
    if suffix == ".json":
        return b'"issue_time"' in target.read_bytes()
    return is_forecast_table(target)
