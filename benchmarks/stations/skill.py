"""Boosted against a plain LightGBM baseline and persistence, and its skill for heavy rain."""

import numpy as np

from benchmarks.measure import print_table
from benchmarks.stations.plain import Plain
from benchmarks.stations.trials import GAUGE, POOLED, Bench, without
from scripts.ship_boosted import before_test

THRESHOLDS = (0.5, 5, 10, 20)
BANDS = ((0, 1), (1, 3), (3, 5), (5, 7), (7, 10))
NEXT_HOUR = {"lead": "1h", "variables": "total,total_mean"}


def against_baseline(bench, models, *, gauge):
    lineups = {
        station: {"boosted": model, "plain": Plain(before_test(bench.records[station]), gauge=gauge)}
        for station, model in models.items()
    }
    scores = bench.score(lineups, reference="plain", thresholds=0.5, **NEXT_HOUR)
    rows = [
        {
            "Station": station,
            "Brier skill: plain": scores.value("plain", "brier_skill", station),
            "boosted": scores.value("boosted", "brier_skill", station),
            "Gain": scores.gain("boosted", "brier_skill", station),
            **{
                f"CSI: {name}": scores.value(name, "csi", station)
                for name in ("persistence", "plain", "boosted")
            },
        }
        for station in (*models, POOLED)
    ]
    print_table(rows, title=f"At least 0.5 mm in the next hour, {'with' if gauge else 'without'} a gauge")


def heavy_rain(bench, lineups):
    scores = bench.score(lineups, thresholds=THRESHOLDS, **NEXT_HOUR)
    skill, reliability = [], []
    for label in next(iter(lineups.values())):
        for threshold in THRESHOLDS:
            where, key = {"threshold": threshold}, {"Model": label, "mm": f"{threshold:g}"}
            storms = (f"{scores.value(label, 'storms', name, **where):.0f}" for name in lineups)
            names = {
                "ROC area": "roc_area",
                "CSI": "csi",
                "Storms found": "storm_pod",
                "False alarms": "storm_far",
            }
            skill.append(
                key
                | {
                    "Storms": " + ".join(storms),
                    "Brier skill": scores.interval(label, "brier_skill", **where),
                }
                | {title: scores.value(label, name, **where) for title, name in names.items()}
                | {"Warning, min": scores.value(label, "warning_minutes", **where)}
            )
            reliability.append(key | _bands(scores, label, threshold))
    print_table(skill, title=f"The next hour, pooled; storms at {', '.join(lineups)}")
    print_table(
        reliability, title="Reliability: forecast / observed frequency (cases), by forecast probability"
    )


def _bands(scores, label, threshold):
    cells, said, came = (
        np.nan_to_num(scores.diagram(label, f"reliability_{name}", threshold=threshold))
        for name in ("cells", "forecast", "observed")
    )
    bands = {}
    for low, high in BANDS:
        count = cells[low:high].sum()
        shares = (f"{(cells * values)[low:high].sum() / max(count, 1):.2g}" for values in (said, came))
        bands[f"{10 * low}-{10 * high}%"] = f"{' / '.join(shares)} ({count:.0f})" if count else ""
    return bands


if __name__ == "__main__":
    bench = Bench(__doc__)
    models = {station: bench.own(station, "boosted") for station in bench.records}
    blind = {station: without(model, GAUGE) for station, model in models.items()}
    against_baseline(bench, models, gauge=True)
    against_baseline(bench, blind, gauge=False)
    heavy_rain(bench, {name: {"gauge": models[name], "no gauge": blind[name]} for name in models})
