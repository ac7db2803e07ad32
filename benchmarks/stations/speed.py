"""Training time of boosted against the paper's pipeline, and a forecast for many stations.

Run it with OMP_NUM_THREADS=1: it reports CPU seconds, which other work on the machine changes little.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.stations.leak import with_leaky_estimate
from rainahead.data.observations import make_observations
from rainahead.data.splits import split_records
from rainahead.models.station.boosted import Boosted, BoostedSettings
from rainahead.models.station.lstm import LSTM, LSTMSettings
from rainahead.models.station.two_step import ESTIMATE
from rainahead.runtime.toml import read_toml
from scripts.ship_boosted import read_station

PAPER = read_toml(Path(__file__).parents[2] / "examples" / "lamma.toml")
TASKS = {
    "the paper's: peak, 1 h, no gauge": {"targets": "peak", "lead": "1h", "no_gauge": True},
    "the default: total and peak, 2 h": {"targets": "total,peak", "lead": "2h", "no_gauge": False},
}


def cpu_seconds(call, *given):
    start = time.process_time()
    return call(*given), time.process_time() - start


def parts_of(record):
    parts = split_records([record], lead=pd.Timedelta("2h"), history=pd.Timedelta("2D"))
    return parts.train, parts.validation


def paper_pipeline(record, task):
    """scikit-learn's forest, then one LSTM with the paper's settings for all of the task."""
    settings = {name: value for name, value in PAPER.items() if name in LSTMSettings.model_fields}
    settings |= task | {"predictors": [*PAPER["predictors"], ESTIMATE], "history": None}
    return LSTM.fit(*parts_of(with_leaky_estimate(record)[0]), LSTMSettings.parse(**settings))


def training(record):
    for kind in (LSTM, Boosted):  # so that neither pays for imports
        kind.fit(*parts_of(record), kind.settings_type.parse(steps=1, lead="1h", targets="total"))
    rows = []
    for label, task in TASKS.items():
        paper, slow = cpu_seconds(paper_pipeline, record, task)
        _, fast = cpu_seconds(Boosted.fit, *parts_of(record), BoostedSettings.parse(**task))
        epochs = len(paper.provenance.curves) - 1
        rows.append(
            {"Task": label, "Paper, s": slow, "Its epochs": epochs, "boosted, s": fast, "Ratio": slow / fast}
        )
    print_table(rows, title="CPU time of training at Tucson")


def network(record, count, days, is_placed):
    """Stretches of one record, laid side by side as stations over 300 km."""
    stamps = 48 * days
    starts = np.random.default_rng(0).integers(record.sizes["time"] - stamps, size=count)
    rows = starts + np.arange(stamps)[:, None]
    series = {name: (("time", "station"), values.values[rows, 0]) for name, values in record.items()}
    north, east = np.random.default_rng(0).uniform(-1.5, 1.5, (2, count))
    places = {"latitude": ("station", 32 + north), "longitude": ("station", -111 + east)}
    coords = {"time": record["time"][:stamps], "station": np.arange(count).astype(str)}
    return make_observations(xr.Dataset(series, coords | (places if is_placed else {})))


def forecasting(record):
    rows = []
    for count, days, is_placed in (
        (1, 2, True),
        (1, 90, True),
        (1000, 2, False),
        (1000, 2, True),
        (1000, 90, True),
    ):
        stations = network(record, count, days, is_placed)
        seconds = np.median([cpu_seconds(rainahead.forecast, stations)[1] for _ in range(5)])
        rows.append({"Stations": count, "Days": days, "Placed": is_placed, "CPU ms": 1000 * seconds})
    print_table(rows, title="One call of forecast, with the shipped model")


if __name__ == "__main__":
    tucson = read_station(arguments(__doc__).parse_args().data, "tucson")
    forecasting(tucson)
    training(tucson)
