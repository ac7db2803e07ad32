"""ODIM HDF5 composites and images (EUMETNET OPERA)."""

import math
import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rainahead.formats.grid.axes import Grid, grid_from_corner
from rainahead.formats.grid.hdf5 import attribute, read_image
from rainahead.formats.grid.layer import QUALITY, Layer, Packing, one_time
from rainahead.formats.grid.projections import parse_projection, project
from rainahead.formats.input_file import InputFile, NoRainError, forecast_frames
from rainahead.formats.options import ReadOptions
from rainahead.runtime.errors import RainaheadError

_UNITS = {"RATE": "mm/h", "ACRR": "mm", "DBZH": "dBZ", "DBZ": "dBZ", "DBZV": "dBZ", "TH": "dBZ"}
_PACKING = (("gain", 1), ("offset", 0), ("nodata", "nan"), ("undetect", "nan"))


def is_odim(root: Any) -> bool:
    return "what" in root and "dataset1" in root


def odim_layers(file: InputFile, root: Any, options: ReadOptions) -> list[Layer]:
    what = root["what"]
    if (kind := attribute("object", what, default="COMP")) not in ("COMP", "IMAGE"):
        raise RainaheadError(f"it holds an ODIM {kind}, not a map. Make a composite or an image of it first.")
    layers, quantities, is_forecast = [], [], False
    for dataset in _numbered(root, "dataset"):
        for data in _numbered(dataset, "data"):
            hows = (group.get("how") for group in (data, dataset, root))
            if str(attribute("simulated", *hows, default="")).lower() in ("true", "1"):
                is_forecast = True
                continue
            whats = (data.get("what"), dataset.get("what"), what)
            quantities.append(quantity := str(attribute("quantity", *whats, default="unnamed")))
            if quantity in _UNITS or quantity.lower() == (options.variable or "").lower():
                # A second map of one quantity is another height or product.
                count = quantities.count(quantity)
                name = quantity if count == 1 else f"{quantity}_{count}"
                layers.append(_layer(file, name, _UNITS.get(quantity), (data, dataset, root), whats))
    if is_forecast and not layers:
        raise forecast_frames(file)
    if not layers:
        held = ", ".join(quantities) or "nothing"
        raise NoRainError(
            f"{file.label}: it holds {held}, but no RATE, ACRR or DBZH. Name the rain with --variable."
        )
    return layers + _quality(file, root, layers[0])


def _quality(file: InputFile, root: Any, rain: Layer) -> list[Layer]:
    """The total index, from 0 to 1. Other quality layers have meanings of their own, such as a distance."""
    for dataset in _numbered(root, "dataset"):
        maps = _numbered(dataset, "data")
        found: list[tuple[Any, tuple]] = [(data, (data.get("what"), dataset.get("what"))) for data in maps]
        found += [
            (one, (one.get("what"),)) for owner in (*maps, dataset) for one in _numbered(owner, "quality")
        ]
        for group, whats in found:
            is_total = str(attribute("task", group.get("how"), default="")).endswith("qi_total")
            if is_total or attribute("quantity", *whats, default="") == "QIND":
                image = group["data"]
                scale, offset, nodata = (
                    float(attribute(key, *whats, default=usual)) for key, usual in _PACKING[:3]
                )
                read, packing = partial(read_image, file, image.name), Packing(scale, offset, (nodata,))
                quality = replace(
                    rain, name=QUALITY, read=read, packing=packing, units="1", interval=None, zr=None
                )
                return [quality] if image.shape == rain.grid.shape else []
    return []


def _numbered(group: Any, prefix: str) -> list[Any]:
    names = [name for name in group if re.fullmatch(rf"{prefix}\d+", name)]
    return [group[name] for name in sorted(names, key=lambda name: int(name[len(prefix) :]))]


def _layer(file: InputFile, name: str, units: str | None, groups: tuple, whats: tuple) -> Layer:
    image = groups[0]["data"]
    number = {key: float(attribute(key, *whats, default=usual)) for key, usual in _PACKING}
    missing, no_echo = (() if math.isnan(number[key]) else (number[key],) for key in ("nodata", "undetect"))
    whole = image.dtype.kind in "iu"
    if whole and (not missing or missing == no_echo == (0,)):
        # With one code for both, every dry cell would be unseen. The highest number is the usual other one.
        highest = float(np.iinfo(image.dtype).max)
        missing = () if highest in no_echo else (highest,)
    packing = Packing(number["gain"], number["offset"], missing, no_echo, whole_numbers=whole)
    time, interval, zr = _instant("", whats[-1:]), None, None
    if units == "mm" and attribute("starttime", *whats, default=None):
        time = _instant("end", whats)
        # Some write 00:00:01 for the start.
        interval = pd.Timedelta(time - _instant("start", whats)).round("min")
    if units == "dBZ":
        hows = [group.get("how") for group in groups]
        a, b = (float(attribute(key, *hows, default=0)) for key in ("zr_a", "zr_b"))
        zr = (a, b) if a > 0 and b > 0 else None
    return Layer(
        file.label,
        "ODIM HDF5",
        name,
        one_time(time),
        _grid(image.shape, [group.get("where") for group in groups]),
        partial(read_image, file, image.name),
        packing,
        units,
        interval=interval if interval and interval.value > 0 else None,
        stamps="end" if interval else None,
        zr=zr,
    )


def _instant(prefix: str, whats: tuple) -> datetime:
    day, clock = (str(attribute(prefix + key, *whats)) for key in ("date", "time"))
    return datetime.fromisoformat(f"{day}T{clock}")


def _grid(shape: tuple[int, ...], wheres: list[Any]) -> Grid:
    text = str(attribute("projdef", *wheres))
    projection = parse_projection(text)
    rows, columns = shape
    width, height = (float(attribute(key, *wheres)) for key in ("xscale", "yscale"))
    (west, south), (east, north) = (
        project(text, *(float(attribute(f"{corner}_{axis}", *wheres)) for axis in ("lon", "lat")))
        for corner in ("LL", "UR")
    )
    if projection.attrs is None:
        width, height = (east - west) % 360 / columns, (north - south) / rows
    elif width * columns * 100 < east - west:  # kilometres, against the standard
        width, height = width * 1000, height * 1000
    # Corners should be the outer ones, but some give cell centres. The middle is the same for both.
    left, top = (west + east - width * columns) / 2, (south + north + height * rows) / 2
    if projection.attrs is None:
        left, top = west, north
    else:
        left, top = round(left), round(top)
    return grid_from_corner(shape, left=left, top=top, width=width, height=-height, **projection.place)
