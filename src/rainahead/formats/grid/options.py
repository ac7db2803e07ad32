"""The options of `read` that concern grids. This module stays light: --help imports it."""

import re
from typing import Any

from pydantic import Field, PositiveFloat, field_validator

from rainahead.formats.stamps import check_time_pattern
from rainahead.runtime.options import Options


class GridOptions(Options):
    bbox: tuple[float, float, float, float] | None = Field(
        None, description="Read only this box of a grid: west,south,east,north in degrees."
    )
    zr: tuple[PositiveFloat, PositiveFloat] | None = Field(
        None, description="a,b of Z = a R^b for reflectivity. Default: the file's own, or 200,1.6."
    )
    time_pattern: str | None = Field(
        None, description="Where file names hold their UTC time, like AQC%y%j%H%M."
    )
    running_totals: bool | None = Field(
        None, description="Whether amounts add up: from 00 UTC, as in ERA5-Land, or from a run's start."
    )
    importer: str | None = Field(None, description="Read with this importer of pysteps, like mch_gif.")
    importer_options: dict[str, Any] | None = Field(
        None, description="For the importer, like product=AQC. Repeat it, or use commas."
    )

    @field_validator("bbox", "zr", mode="before")
    @classmethod
    def _split_numbers(cls, value: Any, info: Any) -> Any:
        numbers = re.split(r"[,;\s]+", value.strip("()[] ")) if isinstance(value, str) else value
        form = {"bbox": "west,south,east,north", "zr": "a,b"}[info.field_name]
        if isinstance(numbers, list | tuple) and len(numbers) != len(form.split(",")):
            raise ValueError(f"give the numbers {form}")
        return numbers

    @field_validator("bbox")
    @classmethod
    def _check_box(cls, box: Any) -> Any:
        if box and not (-90 <= box[1] < box[3] <= 90 and all(-180 <= edge <= 360 for edge in box[::2])):
            raise ValueError("give west,south,east,north in degrees, with south below north")
        return box

    @field_validator("time_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        return pattern and check_time_pattern(pattern)

    @field_validator("importer_options", mode="before")
    @classmethod
    def _split_pairs(cls, value: Any) -> Any:
        if not isinstance(value, str | list | tuple):
            return value
        text = value if isinstance(value, str) else ",".join(map(str, value))
        pairs = [pair.partition("=") for pair in re.split(r",(?=\s*\w+\s*=)", text)]
        if not all(name.strip() and equals for name, equals, _ in pairs):
            raise ValueError("give each as name=value")
        return {name.strip(): _typed(setting.strip()) for name, _, setting in pairs}


def _typed(text: str) -> Any:
    from ast import literal_eval

    try:
        return literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text
