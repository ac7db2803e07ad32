"""Train the shipped boosted model.

python -m scripts.ship_boosted --data DIR
"""

import argparse
from pathlib import Path

import pandas as pd

import rainahead
from rainahead.models.resolve import SHIPPED

POSITIONS = {
    "tucson": {"latitude": 32.23, "longitude": -110.95, "height": 750},
    "wuhan": {"latitude": 30.5156, "longitude": 114.4910, "height": 72},
    "lyngby": {"latitude": 55.7906, "longitude": 12.5251, "height": 50},
    "las-cruces": {"latitude": 8.7854, "longitude": -82.9589},
}
# No model is fitted on what follows these dates, so that the benchmarks can score the very one that ships.
TEST_FROM = {
    "tucson": "2018-04-08",
    "wuhan": "2022-04-08",
    "lyngby": "2017-12-03",
    "las-cruces": "2023-07-17",
}
DEMO = ("tucson", "2017-07-01", "2017-09-01")
RECIPE = {
    "targets": "total",
    "lead": "3h",
    "portable": True,
    "outages": 0.6,
    "most_cases": 70_000,
    "steps": 200,
}


def read_station(data, name):
    return rainahead.read(data / "stations" / f"{name}.csv.gz", station=name, **POSITIONS[name])


def before_test(record):
    return record.isel(time=record["time"] < pd.Timestamp(TEST_FROM[record["station"].item()]))


def fit_portable(records):
    """The shipped model's recipe, on these stations."""
    kept = []
    for record in map(before_test, records):
        times = record.indexes["time"]
        is_demo = (record["station"].item() == DEMO[0]) & (times >= DEMO[1]) & (times <= DEMO[2])
        kept.append(record.isel(time=~is_demo).drop_vars("rain_peak", errors="ignore"))
    model = rainahead.train(kept, "boosted", test_from="2100-01-01", **RECIPE)
    model.needs = model.needs.model_copy(update={"lead": pd.Timedelta("2h")})
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--output", type=Path, default=SHIPPED / "boosted")
    given = parser.parse_args()
    fit_portable([read_station(given.data, name) for name in POSITIONS]).save(given.output)
