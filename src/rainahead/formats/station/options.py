"""The options of `read` that concern stations. This module stays light: --help imports it."""

import re
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from rainahead.runtime.options import Options


class StationOptions(Options):
    latitude: float | None = Field(None, ge=-90, le=90, description="Of the station, in degrees north.")
    longitude: float | None = Field(None, ge=-180, le=360, description="Of the station, in degrees east.")
    height: float | None = Field(None, ge=-500, le=9000, description="Of the station, in m above sea level.")
    station: str | None = Field(
        None, description="The one station to read, or the name under which all files are one station."
    )
    station_per_file: bool = Field(
        False, description="Take each file that names no station for a station of its own."
    )
    column: dict[str, str] = Field(
        default_factory=dict, description='What a column holds, and its units, like rain="Rainfall:mm".'
    )
    timezone: str | None = Field(
        None, description="Of a table's times where it does not say: UTC, UTC-6, Europe/Rome ..."
    )
    dayfirst: bool | None = Field(None, description="Whether 01/02/2024 is the first of February.")
    time_format: str | None = Field(None, description="How a table writes its times, like %d.%m.%Y %Hh%M.")
    encoding: str = Field("utf-8", description="Of text files that are not UTF-8, like cp1252.")
    step: Any = Field(None, description="The step to merge station data on, like 15min.")
    settle: Any = Field(None, description="How much of the start of a PPP solution to drop; 1h by default.")

    @field_validator("column", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if isinstance(given, str | list | tuple):
            pairs = [str(text).partition("=") for text in ([given] if isinstance(given, str) else given)]
            if not all(name and header for name, _, header in pairs):
                raise ValueError('write it as NAME=HEADER or NAME=HEADER:UNITS, like rain="Rainfall:mm"')
            given = {name: header.strip("\"'") for name, _, header in pairs}
        return {str(k).strip().lower(): v for k, v in given.items()} if isinstance(given, dict) else given

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("it is no known encoding. Give one like cp1252, latin-1 or utf-16") from None
        return name

    @field_validator("time_format")
    @classmethod
    def _has_a_date(cls, layout: str) -> str:
        codes = re.findall(r"%(.?)", layout)
        if (
            not {"Y", "y"} & set(codes)
            or len(set(codes)) < len(codes)
            or set(codes) - set("YymbBdjHIpMSfzaA")
        ):
            raise ValueError(
                "it needs the year, and takes each of %Y %y %m %b %B %d %j %H %I %p %M %S %f %z once"
            )
        return layout

    @field_validator("station", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> str:
        return str(given)

    @field_validator("step", "settle")
    @classmethod
    def _as_duration(cls, given: Any, about: ValidationInfo) -> Any:
        import pandas as pd

        from rainahead.runtime.times import parse_duration

        if about.field_name == "settle" and (not given or re.fullmatch(r"0+\s*[a-zA-Z]*", str(given))):
            return pd.Timedelta(0)
        return parse_duration(given, name=str(about.field_name))
