"""Gauge adjustment beside wradlib's, scored on gauges left out; its speed; and what it does to forecasts."""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from wradlib import adjust, ipol

import rainahead
from benchmarks.measure import arguments, print_table
from rainahead.data.geometry import cell_size_km
from rainahead.data.observations import make_observations
from rainahead.inputs.adjustment import Adjustment
from rainahead.inputs.under_radar import GaugesUnderRadar, inside_of
from rainahead.report.tables import rows_where

# The settings were chosen on Gothenburg before this time, and on the German gauges west of this longitude.
SCORED_FROM, SCORED_EAST_OF = pd.Timestamp("2015-07-26"), 12
FOLDS = 10
THRESHOLDS = (0.5, 2.0)
INTERPOLATORS = [{"nnearest": count, "p": power} for count, power in product((4, 9, 20), (1, 2))] + [
    {"ipclass": ipol.OrdinaryKriging, "nnearest": 9, "cov": f"0.1 Nug(0) + 1 Exp({km})"} for km in (10, 40)
]
PEERS = [
    (adjust.AdjustMFB, {"mfb_args": {"method": "linregr", "minslope": 0.1, "minr": 0.5, "maxp": 0.01}}),
    (adjust.AdjustMFB, {"mfb_args": {"method": "median"}, "minval": 0.1}),
    *((adjust.AdjustMultiply, own | {"minval": 0.1}) for own in INTERPOLATORS),
    *product((adjust.AdjustAdd, adjust.AdjustMixed, adjust.GageOnly), INTERPOLATORS),
]


def germany(data):
    radar = rainahead.clean(data / "sites/germany-radar-20210823.nc").load()
    gauges = rainahead.read(data / "sites/germany-gauges-20210823.csv", interval="1h")
    return radar, inside_of(radar, gauges)[0]


def gothenburg(data, read=rainahead.clean):
    start = SCORED_FROM - pd.Timedelta("6h")
    radar = read(data / "sites/openmrg_rad_8d.nc", start=start).load()
    return radar, rainahead.read(data / "sites/openmrg_municp_gauge_8d.nc", units="mm")


def hourly(record, ends):
    """In mm. An hour with a value missing is unknown."""
    hours = (record["rain"].sel(time=slice(end - pd.Timedelta("59min"), end)) for end in ends)
    return np.stack([hour.values.mean(axis=0) for hour in hours])


def left_out(name, radar, gauges, ends, is_scored):
    _, rows, columns = inside_of(radar, gauges)
    truth, maps = hourly(gauges, ends), hourly(radar, ends)
    folds = [np.arange(len(rows)) % FOLDS == fold for fold in range(FOLDS)]
    ours = np.empty_like(truth)
    for out in folds:
        adjusted = Adjustment(GaugesUnderRadar.of(radar, gauges.isel(station=~out))).record()
        ours[:, out] = hourly(adjusted, ends)[:, rows[out], columns[out]]
    raw = maps[:, rows, columns]
    counts = ~np.isnan(truth + raw) & is_scored & (np.nansum(truth + raw, axis=1, keepdims=True) > 0)

    def rmse(mm):
        return float(np.sqrt(np.mean((np.where(np.isfinite(mm), mm, raw) - truth)[counts] ** 2)))

    # wradlib compares a gauge with the cell above it or, by default, with the median of the nine around.
    nine = [maps[:, rows + down, columns + across] for down, across in product((-1, 0, 1), repeat=2)]
    # Its kriging fails on two gauges at one spot.
    km = np.c_[rows, columns] * cell_size_km(radar) + np.linspace(0, 0.01, len(rows))[:, None]
    best = {}
    for (kind, settings), (nearest, above) in product(PEERS, {1: raw, 9: np.median(nine, axis=0)}.items()):
        theirs = raw.copy()
        for out in folds:
            peer = kind(km[~out], km[out], nnear_raws=1, mingages=1, **settings)
            for hour in np.flatnonzero(counts.any(axis=1)):
                mm, own = truth[hour, ~out], above[hour, ~out]
                valid = np.flatnonzero(np.minimum(mm, own) >= peer.minval)
                theirs[hour, out] = peer(mm, raw[hour, out], rawatobs=own, ix=valid)
        found = (rmse(theirs), f"{settings | {'nnear_raws': nearest}}")
        best[f"wradlib {kind.__name__}"] = min(found, best.get(f"wradlib {kind.__name__}", found))
    results = {"radar": (rmse(raw), ""), "Rainahead": (rmse(ours), ""), **best}
    table = [
        {
            "Method": method,
            "RMSE, mm": error,
            "Below the radar's, %": 100 - 100 * error / rmse(raw),
            "Best with": how,
        }
        for method, (error, how) in results.items()
    ]
    print_table(table, title=f"{name}: {counts.sum():,} hourly values of gauges left out")


def speed(radar, gauges):
    """One hourly map and its gauges in memory, to the adjusted map."""
    hour = make_observations(
        radar.mean("time").expand_dims(time=gauges["time"].values), step=pd.Timedelta("1h")
    )
    under = GaugesUnderRadar.of(hour, gauges)
    km = np.indices(hour["rain"].shape[1:]).reshape(2, -1).T.astype(float)
    places, mm, raw = (
        np.c_[under.rows, under.columns].astype(float),
        gauges["rain"].values[0],
        hour["rain"].values.ravel(),
    )
    is_sound = ~np.isnan(mm + hour["rain"].values[0, under.rows, under.columns])
    one_missing = np.where(np.arange(is_sound.sum()) == 0, np.nan, mm[is_sound])
    ready = adjust.AdjustAdd(places[is_sound], km, nnear_raws=1)
    calls = {
        "Rainahead, from latitudes and longitudes": lambda: (
            rainahead.clean(hour, gauges=gauges, raw=True)["rain"].values
        ),
        "Rainahead, from the gauges' cells": lambda: Adjustment(under).record()["rain"].values,
        "wradlib, from the gauges' cells": lambda: adjust.AdjustAdd(places[is_sound], km, nnear_raws=1)(
            mm[is_sound], raw
        ),
        "wradlib, set up before, one gauge missing": lambda: ready(one_missing, raw),
        "wradlib, set up before, no gauge missing": lambda: ready(mm[is_sound], raw),
    }
    seconds = {name: [] for name in calls}
    for _, (name, call) in product(range(3), calls.items()):
        start = time.process_time()
        call()
        seconds[name].append(time.process_time() - start)
    print_table(
        [{"Call": name, "CPU s": float(np.median(own))} for name, own in seconds.items()], title="Speed"
    )


def next_hour(radar, gauges, share=1.0):
    radar = radar.assign(rain=radar["rain"] * np.float32(share))
    at = pd.date_range(SCORED_FROM, radar.indexes["time"][-1] - pd.Timedelta("70min"), freq="30min")
    gauges = rainahead.clean(gauges)  # once, so that all runs are scored on the same values
    halves = [gauges.isel(station=slice(first, None, 2)) for first in (0, 1)]
    runs = {
        "not adjusted": [(None, gauges)],
        "adjusted by the other five gauges": [halves, halves[::-1]],
        "adjusted by all ten, which also score": [(gauges, gauges)],
    }
    if share != 1:
        runs.popitem()
    asked = {"lead": "1h", "every": "1h", "thresholds": THRESHOLDS, "at": at}
    table, reference = [], {}
    for name, pairs in runs.items():
        scores = pd.concat(
            [rainahead.verify(radar, gauges=own, against=others, **asked) for own, others in pairs]
        )
        scores = scores[scores["model"] == "lagrangian"]
        row = {"Radar": name, "RMSE, mm": np.sqrt((rows_where(scores, score="rmse")["value"] ** 2).mean())}
        for threshold in THRESHOLDS:
            brier, skill = (
                rows_where(scores, score=own, threshold=threshold)["value"].mean()
                for own in ("brier", "brier_skill")
            )
            row[f"Brier skill, {threshold:g} mm"] = 1 - brier / reference.setdefault(
                threshold, brier / (1 - skill)
            )
        table.append(row)
    print_table(
        table, title=f"The next hour's total at Gothenburg's gauges, {len(at)} issue times, radar x {share}"
    )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("parts", nargs="*", default=["germany", "gothenburg", "speed", "forecasts", "halved"])
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # wradlib divides by dry cells
    if "germany" in given.parts:
        radar, gauges = germany(given.data)
        left_out(
            "Germany", radar, gauges, gauges.indexes["time"], gauges["longitude"].values >= SCORED_EAST_OF
        )
    if "gothenburg" in given.parts:
        left_out(
            "Gothenburg", *gothenburg(given.data), pd.date_range(SCORED_FROM, periods=96, freq="h")[1:], True
        )
    if "speed" in given.parts:
        speed(*germany(given.data))
    if "forecasts" in given.parts:
        next_hour(*gothenburg(given.data, rainahead.read))
    if "halved" in given.parts:
        next_hour(*gothenburg(given.data, rainahead.read), share=0.5)
