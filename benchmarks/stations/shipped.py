"""The shipped model: at a station that it never saw, with outages, and against a station's own."""

import pandas as pd

import rainahead
from benchmarks.measure import print_table
from benchmarks.stations.skill import NEXT_HOUR, heavy_rain
from benchmarks.stations.trials import GAUGE, POOLED, RECEIVER, Bench, without
from rainahead.models.station.sample import main_lead
from scripts.ship_boosted import TEST_FROM, fit_portable

MONTHS = (3, 6, 12)
WEATHER = ("temperature", "humidity", "pressure", "wind_u", "wind_v", "wind_speed")
OUTAGES = {
    "all": (),
    "no pressure": ("pressure", "pwv"),
    "no receiver": RECEIVER,
    "gauge only": (*RECEIVER, *WEATHER),
    "no gauge": GAUGE,
    "PWV only": (*GAUGE, *WEATHER),
}


def left_out(bench, station):
    others = [record for name, record in bench.records.items() if name != station]
    return bench.kept(f"without-{station}", lambda: fit_portable(others))


def skills(bench, lineups):
    """By station and label."""
    scores = bench.score(lineups, hourly=True, thresholds=0.5, **NEXT_HOUR)
    labels = next(iter(lineups.values()))
    return {
        name: {label: scores.value(label, "brier_skill", name) for label in labels}
        for name in (*lineups, POOLED)
    }


def with_outages(bench, models, title):
    rows = []
    for label, names in OUTAGES.items():
        able = [name for name in models if label != "PWV only" or "pwv" in bench.records[name]]
        found = skills(bench, {name: {label: without(models[name], names)} for name in able})
        rows.append({"Inputs": label} | {name: own[label] for name, own in found.items()})
    print_table(rows, title=title)


def as_the_record_grows(bench, strangers):
    lineups = {station: {"Left out": stranger} for station, stranger in strangers.items()}
    for station, models in lineups.items():
        for months in MONTHS:
            start = pd.Timestamp(TEST_FROM[station]) - pd.DateOffset(months=months)
            settings = {"label": f"-{months}", "start": start, "lead": "1h", "targets": "total"}
            models[f"{months} months"] = bench.own(station, "boosted", **settings)
        models["All"] = bench.own(station, "boosted")
    rows = []
    for station, found in skills(bench, lineups).items():
        storms = {
            label: f" ({_storms(model)})"
            for label, model in lineups.get(station, {}).items()
            if label != "Left out"
        }
        rows.append(
            {"Station": station} | {label: f"{found[label]:.3f}{storms.get(label, '')}" for label in found}
        )
    print_table(rows, title="A station's own model by the length of its record (days with 0.5 mm in an hour)")


def _storms(model):
    return model.experience.storms["total"][main_lead(model.experience.leads)][1]


if __name__ == "__main__":
    bench = Bench(__doc__)
    strangers = {station: left_out(bench, station) for station in bench.records}
    with_outages(
        bench, strangers, "Brier skill for 0.5 mm in the next hour, each station left out of training"
    )
    with_outages(
        bench, dict.fromkeys(strangers, rainahead.load("boosted")), "The same for the shipped model itself"
    )
    heavy_rain(bench, {station: {"left out": model} for station, model in strangers.items()})
    as_the_record_grows(bench, strangers)
