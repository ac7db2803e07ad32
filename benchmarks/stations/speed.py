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
from rainahead.api.config import read_toml
from rainahead.data.observations import make_observations
from rainahead.data.splits import split_records
from rainahead.models.station.boosted import Boosted, BoostedSettings
from rainahead.models.station.lstm import LSTM, LSTMSettings
from rainahead.models.station.two_step import ESTIMATE
from scripts.ship_boosted import read_station

PAPER = read_toml(Path(__file__).parents[2] / "examples" / "lamma.toml")


def cpu_seconds(call):
    start = time.process_time()
    return call(), time.process_time() - start


def parts_of(record):
    parts = split_records([record], lead=pd.Timedelta("2h"), history=pd.Timedelta("2D"))
    return parts.train, parts.validation


def paper_pipeline(record):
    """scikit-learn's forest, then the LSTM with the paper's settings, for one quantity at one lead."""
    settings = {name: value for name, value in PAPER.items() if name in LSTMSettings.model_fields}
    settings["predictors"] = [*PAPER["predictors"], ESTIMATE]
    return LSTM.fit(*parts_of(with_leaky_estimate(record)[0]), LSTMSettings.parse(**settings))


def training(record):
    LSTM.fit(*parts_of(record), LSTMSettings.parse(steps=1))  # so that neither pays for imports
    import lightgbm  # noqa: F401

    paper, slow = cpu_seconds(lambda: paper_pipeline(record))
    rows = [
        {
            "Training": f"paper's pipeline (stopped after {len(paper.provenance.curves) - 1} epochs)",
            "CPU s": slow,
        }
    ]
    same_task = {name: PAPER[name] for name in ("lead", "targets", "no_gauge")}
    for label, settings in (("boosted, the same task", same_task), ("boosted, default", {})):
        _, seconds = cpu_seconds(
            lambda own=settings: Boosted.fit(*parts_of(record), BoostedSettings.parse(**own))
        )
        rows.append({"Training": label, "CPU s": seconds, "Times faster": slow / seconds})
    print_table(rows, title="Training at Tucson")


def network(record, count):
    """Two days from as many places in one record, laid side by side as stations."""
    starts = np.random.default_rng(0).integers(record.sizes["time"] - 96, size=count)
    rows = starts + np.arange(96)[:, None]
    series = {name: (("time", "station"), values.values[rows, 0]) for name, values in record.items()}
    return make_observations(
        xr.Dataset(series, {"time": record["time"][:96], "station": np.arange(count).astype(str)})
    )


def forecasting(record):
    rows = []
    for count in (1, 1000):
        stations = network(record, count)
        seconds = np.median([cpu_seconds(lambda own=stations: rainahead.forecast(own))[1] for _ in range(5)])
        rows.append({"Stations": count, "CPU ms": 1000 * seconds})
    print_table(rows, title="One call of forecast, with the shipped model")


if __name__ == "__main__":
    tucson = read_station(arguments(__doc__).parse_args().data, "tucson")
    forecasting(tucson)
    training(tucson)
