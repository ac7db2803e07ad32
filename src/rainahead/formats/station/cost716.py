"""COST-716, the format of E-GVAP's near-real-time delays: one block for each station."""

import re

import numpy as np
import pandas as pd

from rainahead.formats.station.cells import fixed_width
from rainahead.formats.station.dates import instants, parsed
from rainahead.formats.station.readings import IN_A_BATCH, Findings, Readings, readings_of
from rainahead.runtime.errors import RainaheadError

_SAMPLE = re.compile(r" [ \d]\d [ \d]\d [ \d]\d [0-9A-Fa-f]{8}")
_FIELDS = (
    "ztd",
    None,
    "zwd",
    "pwv",
    "pressure",
    "temperature",
    "humidity",
    "gradient_north",
    "gradient_east",
)
_HEADER_LINES = 9


def read_cost716(text: str) -> Readings:
    sites, starts, samples, places = [], [], [], {}
    for block in re.split(r"(?m)^COST-716", text)[1:]:
        lines = block.split("\n")
        site = lines[1][:4].strip().upper()
        position = [float(number) for number in lines[3].split()[:4]]
        places[site] = dict(
            zip(("latitude", "longitude", "ellipsoidal_height", "height"), position, strict=True)
        )
        own = [line for line in lines[_HEADER_LINES:] if _SAMPLE.match(line) and len(line) >= 25]
        sites += [site] * len(own)
        starts += [lines[4][:20]] * len(own)
        samples += own
    if not samples:
        raise RainaheadError("it holds no samples. Download it again.")
    hour, minute, second = fixed_width(samples, (0, 3, 6, 9))
    start = parsed(pd.Series(starts), "%d-%b-%Y %H:%M:%S")
    # A sample gives its time of day alone, and may lie past midnight.
    seconds = start + (hour * 3600 + minute * 60 + second - start) % 86400
    values = {}
    for name, column in zip(_FIELDS, fixed_width(samples, range(18, 82, 7)), strict=True):
        if name and not (missing := np.isin(column, (-9.9, 999.99)) | np.isnan(column)).all():
            values[name] = np.where(missing, np.nan, column) * (100 if name == "pressure" else 1)
    return readings_of(instants(seconds), sites, values, places, findings=Findings([IN_A_BATCH]))
