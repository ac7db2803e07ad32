"""GRIB 1 and 2: weather models, ERA5, MRMS and their like."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rainahead.formats.grid.axes import Grid
from rainahead.formats.grid.cf_time import MONTHLY
from rainahead.formats.grid.grib_place import grib_grid
from rainahead.formats.grid.layer import Layer, Packing
from rainahead.formats.grid.libraries import eccodes
from rainahead.formats.grid.libraries.eccodes import MISSING, Fields, Kind
from rainahead.formats.input_file import InputFile
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR

_MRMS_DISCIPLINE, _MRMS_RAIN = 209, (6, 1)
_MRMS_REFLECTIVITY = Packing(missing=(-999.0, MISSING), no_echo=(-99.0,))
# The WMO's numbers for total precipitation, which ecCodes knows from some centres only.
_TOTAL_PRECIPITATION = (0, 1, 8)
# MARS classes. The steps of a reanalysis are forecasts in name only.
_ERA5, _ERA5_LAND = "ea", "l5"
_REANALYSES = ("e5", "ei", "e4", "er", "e2", "ep", "rr", "ur")
# NCEP's processes for RTMA, URMA, Stage II, Stage IV and CCPA, whose totals are coded like forecasts.
_NCEP_ANALYSES = (109, 118, 150, 151, 152, 153, 182, 184)
_FORECAST_PROCESSES, _FORECAST_TYPES = (2, 3, 4), ("fc", "cf", "pf")
# Product templates of probabilities and percentiles, and those of an ensemble's mean, spread and so on.
_CHANCES, _DERIVED, _MEANS = (5, 6, 9, 10), (2, 12), (0, 1)


def grib_layers(file: InputFile) -> list[Layer]:
    found: dict[Kind, Fields] = file.call(eccodes.open_file, eccodes.contents)
    grids: dict[str, Grid] = {}
    layers: list[Layer] = []
    quantities = defaultdict(set)
    for kind, fields in found.items():
        if kind.grid not in grids:
            grids[kind.grid] = grib_grid(fields.keys)
        layer = _describe(file, kind, fields.keys, grids[kind.grid])
        layers += _by_span(file, layer, fields, is_alone=len(fields.all) == 1)
        quantities[layer.name].add(kind.quantity[-2:])
    several = {name: f"has {len(levels)} levels" for name, levels in quantities.items() if len(levels) > 1}
    return [replace(layer, refusal=layer.refusal or several.get(layer.name)) for layer in layers]


def _describe(file: InputFile, kind: Kind, keys: dict[str, Any], grid: Grid) -> Layer:
    if keys.get("marsStream") in ("moda", "mnth", "edmo", "edmm", "wamo", "wamd"):
        raise RainaheadError(MONTHLY)
    name, units, interval = keys["cfVarName"], keys.get("units", "unknown"), None
    is_mrms = keys["edition"] == 2 and kind.quantity[0] == _MRMS_DISCIPLINE
    if is_mrms:
        name, units, interval = _mrms_product(file, kind.quantity[1], kind.quantity[2])
    elif keys["edition"] == 2 and kind.quantity[:3] == _TOTAL_PRECIPITATION:
        name, units = "tp", "kg m**-2"
    elif kind.step_type == "accum":  # a rate that was added up
        units = units.removesuffix(" s**-1")
    # ERA5-Land's messages claim an hour, and hold the day so far.
    is_land = keys.get("marsClass") == _ERA5_LAND and kind.step_type == "accum"
    is_statistic = kind.template in _CHANCES or (
        kind.template in _DERIVED and keys.get("derivedForecast") not in _MEANS
    )
    is_forecast = _is_forecast(keys)
    return Layer(
        file.label,
        "GRIB",
        f"{name}_probability" if is_statistic else name,
        np.array([], "datetime64[ns]"),
        grid,
        partial(_read, file, grid.shape, [], False),
        _MRMS_REFLECTIVITY if units == "dBZ" else Packing(missing=(MISSING,)),
        None if units == "unknown" else units,
        interval=HOUR if is_land else interval,
        stamps="end",
        running_totals=is_land,
        is_forecast=False if is_mrms else is_forecast,
        # GRIB 1 from ECMWF stamps a total since the run began like an instant.
        since_run=name == "tp" and kind.step_type == "instant" and is_forecast is not False,
        member=kind.member,
        preliminary=kind.version == "0005",
        refusal="is a probability or a spread" if is_statistic else None,
    )


def _is_forecast(keys: dict[str, Any]) -> bool | None:
    if keys.get("marsClass") in (_ERA5, _ERA5_LAND, *_REANALYSES) or _is_analysis(keys):
        return False
    is_marked = keys.get("typeOfGeneratingProcess") in _FORECAST_PROCESSES
    return is_marked or keys.get("marsType") in _FORECAST_TYPES or None


def _is_analysis(keys: dict[str, Any]) -> bool:
    return keys.get("centre") == "kwbc" and keys.get("generatingProcessIdentifier") in _NCEP_ANALYSES


def _by_span(file: InputFile, layer: Layer, fields: Fields, *, is_alone: bool) -> Iterator[Layer]:
    """A layer for the maps of each span."""
    spans = defaultdict(list)
    for field in fields.all:
        spans[layer.interval or pd.Timedelta(minutes=field.minutes)].append(field)
    has_runs = layer.is_forecast is not False or fields.keys.get("marsClass") in _REANALYSES
    for span, own in spans.items():
        places, issued, valid, _ = zip(*own, strict=True)
        yield replace(
            layer,
            times=_times(valid),
            read=partial(_read, file, layer.grid.shape, places, is_alone),
            interval=span or None,
            issued=_times(issued) if has_runs else None,
        )


def _times(stamps: tuple[str, ...]) -> np.ndarray:
    return pd.to_datetime(list(stamps), format="%Y%m%dT%H%M").as_unit("ns").values


def _mrms_product(file: InputFile, category: int, number: int) -> tuple[str, str, pd.Timedelta | None]:
    """ecCodes knows none of them. The numbers tell the rate, and only the name tells the others."""
    if (category, number) == _MRMS_RAIN:
        return "PrecipRate", "mm/h", None
    product = re.match(r"(?:MRMS_)?(\w+?)_\d\d\.\d\d_", Path(file.name).name)
    name = product[1] if product else f"mrms_{category}_{number}"
    if total := re.search(r"QPE_(\d\d)([HM])", name):
        return name, "mm", pd.Timedelta(minutes=int(total[1]) * (60 if total[2] == "H" else 1))
    return name, "dBZ" if re.search(r"Reflectivity|SeamlessHSR$", name) else "unknown", None


def _read(
    file: InputFile, shape: tuple[int, int], places: Any, is_alone: bool, frames: slice, *cells: slice
) -> np.ndarray:
    stored = file.call(eccodes.open_file, eccodes.maps, places[frames], shape, *cells)
    if is_alone:
        file.release()
    return stored
