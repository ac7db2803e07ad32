"""The options of `fetch`, for each archive."""

import math
import re
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, field_validator, model_validator

from rainahead.data.variables import VARIABLES
from rainahead.runtime.options import Options
from rainahead.runtime.times import parse_duration, parse_end, parse_start

ERA5_SHORT_NAMES = dict(variable.era5 for variable in VARIABLES.values() if variable.era5)
# Our name, with the archive's variables that give it.
ERA5_VARIABLES = {name: [variable.era5[0]] for name, variable in VARIABLES.items() if variable.era5}
ERA5_VARIABLES["humidity"] = ERA5_VARIABLES["dew_point"] + ERA5_VARIABLES["temperature"]
ERA5_CELL_DEG = 0.25
MRMS_STEP = pd.Timedelta(minutes=2)
MOST_FRAMES = 720


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None)


def _items(value: Any) -> Any:
    """A list, also from text with commas or spaces."""
    parts = [value] if isinstance(value, str) else value
    if isinstance(parts, list | tuple) and all(isinstance(part, str) for part in parts):
        return re.findall(r"[^,;\s]+", ",".join(parts))
    return parts


def _four(value: Any) -> Any:
    if len(corners := np.ravel(_items(value)).tolist()) != 4:
        raise ValueError("give four numbers, with commas between them")
    return corners


Start = Annotated[Any, BeforeValidator(parse_start)]
End = Annotated[Any, BeforeValidator(parse_end)]
Corners = Annotated[tuple[float, float, float, float], BeforeValidator(_four)]
Names = Annotated[tuple[str, ...], BeforeValidator(_items), Field(min_length=1)]


class FetchOptions(Options):
    start: Start = None
    end: End = None
    tries: int = Field(5, ge=1, le=20)
    dry_run: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start is not None and self.end is not None and self.end < self.start:
            raise ValueError("end is before start")
        return self


class Era5Options(FetchOptions):
    start: Start
    end: End
    area: Corners | None = None
    """North, west, south, east, as the CDS has it."""
    bbox: Corners | None = None
    """West, south, east, north, as `read` has it."""
    variables: Names = Field(("rain",), validate_default=True)
    via: Annotated[Literal["cds", "arco"], BeforeValidator(lambda via: str(via).strip().lower())] = "cds"

    @field_validator("variables")
    @classmethod
    def _in_the_archives_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = {name: [long] for long, short in ERA5_SHORT_NAMES.items() for name in (long, short)}
        known |= ERA5_VARIABLES
        spelled = [name.lower().replace("-", "_") for name in names]
        if unknown := [name for name in spelled if name not in known]:
            raise ValueError(f"there is no {unknown[0]!r}. Choose from: {', '.join(ERA5_VARIABLES)}")
        return tuple(sorted({long for name in spelled for long in known[name]}))

    @model_validator(mode="after")
    def _is_a_box(self) -> Self:
        if (self.area is None) == (self.bbox is None):
            raise ValueError("Give one of bbox (west,south,east,north) and area (north,west,south,east)")
        north, west, south, east = self._corners()
        if not (-90 <= south <= north <= 90 and min(west, east) >= -180 and max(west, east) <= 360):
            order = "area is north,west,south,east" if self.area else "bbox is west,south,east,north"
            raise ValueError(f"{self.area or self.bbox} is no box on Earth: {order}, in degrees")
        return self

    def _corners(self) -> tuple[float, float, float, float]:
        if self.bbox is None:
            assert self.area is not None
            return self.area
        west, south, east, north = self.bbox
        return north, west, south, east

    @property
    def box(self) -> tuple[float, float, float, float]:
        """North, west, south and east, widened to ERA5's cells. Across the date line, east is above 180."""
        north, west, south, east = (corner / ERA5_CELL_DEG for corner in self._corners())
        around = round(360 / ERA5_CELL_DEG)
        width = min(math.ceil(east + around * (east < west)) - math.floor(west), around - 1)
        first = (math.floor(west) + around // 2) % around - around // 2
        cell = ERA5_CELL_DEG
        return math.ceil(north) * cell, first * cell, math.floor(south) * cell, (first + width) * cell


class MrmsOptions(FetchOptions):
    newest: int | None = Field(None, ge=1, le=MOST_FRAMES)
    every: Annotated[Any, BeforeValidator(lambda every: parse_duration(every, name="every"))] = MRMS_STEP

    @model_validator(mode="after")
    def _says_which_frames(self) -> Self:
        if (self.start is None) == (self.newest is None):
            raise ValueError("Give either start, for a period, or newest, for that many frames")
        if self.every % MRMS_STEP or pd.Timedelta(days=1) % self.every:
            raise ValueError("every must be a multiple of 2min that divides a day, like 10min")
        return self


class NglOptions(FetchOptions):
    start: Start
    stations: Names

    @field_validator("stations")
    @classmethod
    def _are_codes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"\w{4}", name, re.ASCII) for name in names):
            raise ValueError("NGL names a station by four letters or digits, like ABMF")
        return tuple(dict.fromkeys(name.upper() for name in names))
