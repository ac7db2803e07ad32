"""The two-step method as its published code has it, LEAKY, beside the honest one."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score

from benchmarks.measure import print_table
from benchmarks.stations.models import STEPS, networks
from benchmarks.stations.trials import Bench
from rainahead.models.station.two_step import ESTIMATE
from scripts.ship_boosted import TEST_FROM

SENSORS = ["temperature", "humidity", "pressure", "pwv"]


def forest_table(record):
    table = (
        record[[*SENSORS, "rain"]].isel(station=0, drop=True).reset_coords(drop=True).to_dataframe().dropna()
    )
    return table[SENSORS].assign(month=table.index.month, hour=table.index.hour), table["rain"]


def paper_forest(rows, rain):
    return RandomForestRegressor(40, max_depth=20, random_state=0).fit(rows, rain)


def with_leaky_estimate(record):
    """The forest learns from a random 70% of ALL rows. Also gives its R2 on the other 30%."""
    rows, rain = forest_table(record)
    chosen = np.random.default_rng(0).random(len(rows)) < 0.7
    estimate = pd.Series(paper_forest(rows[chosen], rain[chosen]).predict(rows), rows.index)
    values = estimate.reindex(record.indexes["time"]).to_numpy(np.float32)[:, None]
    return record.assign({ESTIMATE: (("time", "station"), values)}), r2_score(
        rain[~chosen], estimate[~chosen]
    )


def honest_forest_r2(record, model, station):
    test = record.sel(time=slice(TEST_FROM[station], None))
    pairs = np.stack([test["rain"].values.ravel(), model.forest.estimate_record(test).ravel()])
    return r2_score(*pairs[:, np.isfinite(pairs).all(axis=0)])


if __name__ == "__main__":
    bench, rows = Bench(__doc__), []
    for station in ("tucson", "wuhan"):
        honest = networks(bench, station, "no gauge")
        bench.records[station], random_r2 = with_leaky_estimate(bench.records[station])
        settings = {"predictors": [*SENSORS, ESTIMATE], "steps": STEPS, "validations": 5}
        models = {
            "lstm": honest["lstm"],
            "two-step, honest": honest["two-step"],
            "two-step, LEAKY": bench.own(station, "lstm", label="-leaky", **settings),
        }
        scores = bench.score({station: models}, thresholds=0.5)
        forests = (np.nan, honest_forest_r2(bench.records[station], honest["two-step"], station), random_r2)
        rows += [
            {"Station": station, "Model": label, "Forest's R2": r2}
            | {f"R2 total {lead}": scores.value(label, "r2", lead=lead) for lead in ("1h", "2h")}
            | {"CSI 0.5 mm 1h": scores.value(label, "csi")}
            for label, r2 in zip(models, forests, strict=True)
        ]
    print_table(rows, title="Without a gauge, on the test periods", digits=2)
