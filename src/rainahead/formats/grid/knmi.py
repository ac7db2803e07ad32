"""KNMI's HDF5 radar images."""

import re
from datetime import datetime
from functools import partial
from typing import Any

import pandas as pd

from rainahead.formats.grid.axes import Grid, grid_from_corner
from rainahead.formats.grid.hdf5 import attribute, read_image
from rainahead.formats.grid.layer import Layer, Packing, one_time
from rainahead.formats.grid.projections import parse_projection
from rainahead.formats.input_file import InputFile, forecast_frames
from rainahead.runtime.errors import RainaheadError

_NUMBER = r"-?\d*\.?\d+(?:E[-+]?\d+)?"
_FORMULA = re.compile(rf"GEO=({_NUMBER})\*PV(?:\+?({_NUMBER}))?")
_MONTHS = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"


def is_knmi(root: Any) -> bool:
    return "image1" in root and "overview" in root


def knmi_layers(file: InputFile, root: Any) -> list[Layer]:
    group, overview = root["image1"], root["overview"]
    times = (attribute("image_datetime_valid", root.get(name), default=None) for name in ("image1", "image2"))
    if len(set(times) - {None}) > 1:  # KNMI's nowcast has an image for each lead
        raise forecast_frames(file)
    image = group["image_data"]
    name, _, units = str(attribute("image_geo_parameter", group)).rstrip("]").partition("_[")
    start, end = (knmi_instant(attribute(f"product_datetime_{edge}", overview)) for edge in ("start", "end"))
    return [
        Layer(
            file.label,
            "KNMI HDF5",
            name,
            one_time(end),
            _grid(image.shape, root["geographic"]),
            partial(read_image, file, "image1/image_data"),
            _packing(group["calibration"]),
            units or None,
            interval=pd.Timedelta(end - start) if end > start else None,
            stamps="end",
        )
    ]


def knmi_instant(text: str) -> datetime:
    """26-AUG-2010;03:00:00.000. The month is English, whatever the computer's language."""
    day, month, year, clock = re.split("[-;]", text.upper())
    return datetime.fromisoformat(f"{year}-{_MONTHS.index(month) // 3 + 1:02}-{day:0>2}T{clock}")


def _packing(calibration: Any) -> Packing:
    text = str(attribute("calibration_formulas", calibration))
    if not (formula := _FORMULA.fullmatch(text.upper().replace(" ", ""))):
        raise RainaheadError(f"its calibration {text[:60]!r} is not GEO=a*PV+b. Convert the file first.")
    keys = ("calibration_missing_data", "calibration_out_of_image")
    codes = {int(code) for key in keys if (code := attribute(key, calibration, default=None)) is not None}
    # What reflectivity files declare as missing, 0, is "no echo". Their other code marks what is not seen.
    no_echo = codes & {0} if len(codes) > 1 else set()
    scale, offset = float(formula[1]), float(formula[2] or 0)
    return Packing(scale, offset, tuple(codes - no_echo), tuple(no_echo), whole_numbers=True)


def _grid(shape: tuple[int, ...], geographic: Any) -> Grid:
    projection = parse_projection(str(attribute("projection_proj4_params", geographic["map_projection"])))
    metres = 1000 if str(attribute("geo_dim_pixel", geographic, default="KM")).upper().startswith("KM") else 1
    width, height = (metres * float(attribute(f"geo_pixel_size_{axis}", geographic)) for axis in "xy")
    column, row = (float(attribute(f"geo_{axis}_offset", geographic)) for axis in ("column", "row"))
    return grid_from_corner(
        shape, left=column * width, top=row * height, width=width, height=height, **projection.place
    )
