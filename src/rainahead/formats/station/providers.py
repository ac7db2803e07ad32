"""Tables whose provider is known by their headers, and with it the meaning and the units of each column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rainahead.formats.station.cells import numbers_in
from rainahead.formats.station.headers import bare_name


@dataclass(frozen=True)
class Provider:
    """Its headers are patterns for `bare_name`."""

    name: str
    marks: tuple[str, ...]
    """Headers that tell its tables from all others."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """By variable, HEADER[:UNITS[:FORM]]. Of several, the first that a table has is taken."""
    about_rain: str = ""
    """Other headers that would give away the rain."""
    utc_since: str | None = None
    """The year from which its times are in UTC."""
    trace: float | None = None
    """Its code for too little rain to measure."""
    attrs: Mapping[str, Any] = field(default_factory=dict)


_KNMI = Provider(
    "KNMI's hourly data",
    marks=("stn", "yyyymmdd", "hh?"),
    columns={
        "hour": "hh?",
        "rain": "rh:0.1mm:amount",
        "temperature": "t:0.1degC tg:0.1degC",
        "dew_point": "td:0.1degC",
        "humidity": "u:% ug:%",
        "sea_level_pressure": "p:0.1hPa pg:0.1hPa",
        "wind_speed": "fh:0.1m/s ff:0.1m/s fg:0.1m/s",
        "wind_direction": "dd ddvec",
        "cloud_cover": "n:okta ng:okta",
    },
    about_rain="dr|r|s|o|ww|rhxh?",
    utc_since="1850",
    trace=-1,
)
_KNMI_FROM_START = replace(_KNMI, attrs={"stamps": "start"})
HOBO = Provider(
    "a HOBO logger",
    marks=("", r"date(time)?(gmt|utc)\d+|time(gmt|utc)\d+"),
    columns={"rain": r"events?\w*::tips"},
)
NETATMO = Provider(
    "Netatmo",
    marks=("timestamp", r"timezone\w+"),
    columns={
        "rain": "(sum)?rain:mm:amount",
        "temperature": "temperature:degC",
        "sea_level_pressure": "pressure:hPa",
    },
)
# By its usUnits: US, METRIC and METRICWX.
WEEWX_UNITS = {
    1: ("degF", "inHg", "mph", "in"),
    16: ("degC", "hPa", "km/h", "cm"),
    17: ("degC", "hPa", "m/s", "mm"),
}
_PROVIDERS = (
    _KNMI,
    # The package knmi-py joins date and hour, and counts the hours from 0.
    replace(_KNMI_FROM_START, marks=("stn", "yyyymmddhh?"), columns={**_KNMI.columns, "time": "yyyymmddhh?"}),
    replace(_KNMI_FROM_START, name="KNMI's daily data", marks=("stn", "yyyymmdd")),
    Provider(
        "KNMI's 10-minute data",
        marks=("r1h|d1h|qg|ffs|gff", "ta|rg|ff"),
        columns={
            "rain": "rg:mm/h pg:mm/h",
            "temperature": "ta:degC",
            "dew_point": "td:degC",
            "humidity": "rh:%",
            "pressure": "p0:hPa:station ps:hPa:station",
            "sea_level_pressure": "pp:hPa",
            "wind_speed": "ff:m/s",
            "wind_direction": "dd",
            "cloud_cover": "n:okta",
        },
        about_rain=r"[rd]\d+h|dr|pr|pg|pwc|ww\d*|w10\d*",
        attrs={"step": "10min"},
    ),
    Provider(
        "DWD's station data",
        marks=("stationsid", "messdatum(ende)?"),
        columns={
            "time": "messdatum(ende)?",
            "station": "stationsid",
            "rain": "r1|rws10|rs01|rs05:mm:amount",
            "temperature": "tt10|tttu|tt:degC",
            "dew_point": "td10|td:degC",
            "humidity": "rf10|rftu:%",
            "pressure": "pp10|p0:hPa:station",
            "sea_level_pressure": "p:hPa",
            "wind_speed": "ff10|f:m/s",
            "wind_direction": "dd10|d",
        },
        about_rain=r"r[stw]\w+|wrtr",
        utc_since="2000",  # before that, some of its products are in Central European Time
    ),
    Provider(
        "airports' reports",
        marks=("station", r"valid\w*", "p01[im]|tmpf|dwpf|sknt"),
        columns={
            "rain": "p01i:in:reports p01m:mm:reports",
            "temperature": "tmpf:degF tmpc:degC",
            "dew_point": "dwpf:degF dwpc:degC",
            "humidity": "relh:%",
            "sea_level_pressure": "mslp:hPa alti:inHg",
            "wind_speed": "sknt:kt sped:mph",
            "wind_direction": "drct",
        },
        about_rain=r"p01[im]|iceaccretion\w+",
    ),
    Provider(
        "rtl_433",
        marks=("model", "id|channel", "rain(mm|in)"),
        columns={"rain": "rainmm:mm:counter rainin:in:counter"},
    ),
    Provider(
        "Ecowitt's export",
        marks=("daily", "weekly", "monthly"),
        columns={"rain": "yearly::counter monthly::counter"},
        about_rain="hourly|24hours|event|daily|weekly|monthly",
    ),
    # Its `rain` leaves out showers and snow.
    Provider(
        "Open-Meteo", ("time", "precipitation", "rain|showers"), {"rain": "precipitation"}, "showers|snowfall"
    ),
    Provider("a list of tips", ("time", "onetip"), {"rain": "onetip::tips"}),
    HOBO,
    NETATMO,
)
UNKNOWN = Provider("", ())


def provider_by_headers(headers: Sequence[str]) -> Provider:
    names = [bare_name(header) for header in headers]
    for provider in _PROVIDERS:
        if all(any(re.fullmatch(mark, name) for name in names) for mark in provider.marks):
            return provider
    return UNKNOWN


def provider_of(table: pd.DataFrame) -> Provider:
    names = [bare_name(header) for header in table.columns]
    if {"datetime", "usunits"} <= set(names):
        systems = pd.unique(numbers_in(table.iloc[:, names.index("usunits")]).values)
        known = [system for system in systems if system in WEEWX_UNITS]
        return _weewx(*WEEWX_UNITS[known[0]]) if len(known) == 1 else UNKNOWN
    provider = provider_by_headers(list(table.columns))
    if provider.trace is not None:  # KNMI writes whole tenths, so a table with decimals has been converted
        tenths = [position for position, name in enumerate(names) if name in ("rh", "t", "tg", "p")]
        if any(np.nansum(numbers_in(table.iloc[:, position]).values % 1) for position in tenths):
            return UNKNOWN
    return provider


def _weewx(temperature: str, pressure: str, speed: str, rain: str) -> Provider:
    columns = {
        "rain": f"rain:{rain}:amount",
        "temperature": f"outtemp:{temperature}",
        "humidity": "outhumidity:%",
        "pressure": f"pressure:{pressure}:station",
        "sea_level_pressure": f"barometer:{pressure}",
        "wind_speed": f"windspeed:{speed}",
    }
    return Provider("WeeWX", (), columns, about_rain=r"hail\w*")
