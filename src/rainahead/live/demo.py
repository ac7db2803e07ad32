"""`rainahead demo --serve`: the embedded samples, played as if live."""

import tempfile
import threading
from pathlib import Path

import pandas as pd

from rainahead.api.demo import RADAR, STATION
from rainahead.api.read import read
from rainahead.formats.writers.observations import write_observations
from rainahead.live.config import parse_config
from rainahead.live.serve import serve_config

_START = pd.Timestamp("2018-05-16T14:00")
# The station's heaviest storm is moved into the radar's afternoon, so that one clock serves both.
_STATION_STORM, _RADAR_AFTERNOON = pd.Timestamp("2017-07-23T01:00"), pd.Timestamp("2018-05-16T14:00")
_RULES = [
    {"name": "Old town", "cell": [132, 52], "total_mm": 3, "probability": 0.4},
    {"name": "Region", "over": "any", "total_mm": 30, "window": "2h", "probability": 0.5},
    {"name": "Tucson", "station": "SA46", "total_mm": 2, "probability": 0.2},
]


def serve_demo(*, port: int | None = None, stop: threading.Event | None = None, pause_s: float = 8.0) -> None:
    with tempfile.TemporaryDirectory(prefix="rainahead-demo-") as name:
        station = read(
            STATION, start=_STATION_STORM - pd.Timedelta(days=3), end=_STATION_STORM + pd.Timedelta(hours=4)
        )
        moved = station.assign_coords(time=station.indexes["time"] + (_RADAR_AFTERNOON - _STATION_STORM))
        write_observations(moved, Path(name) / "station.csv")
        document = {
            "source": [
                {"name": "Radar, Germany (DWD)", "files": str(RADAR), "lead": "60min"},
                {"name": "Tucson (SuomiNet), July 2017, moved in time", "files": "station.csv"},
            ],
            "alert": _RULES,
        }
        serve_config(
            parse_config(document, Path(name)),
            port=port,
            replay=True,
            stop=stop,
            start=_START,
            pause_s=pause_s,
        )
