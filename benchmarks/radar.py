"""Skill on the test events and the archives' test days, beside pysteps, with paired intervals.

pysteps takes hours. Its sums are kept, and benchmarks.radar_peers can fill them in several processes.
"""

import math
from pathlib import Path

import numpy as np

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.radar_cases import (
    BOX,
    HOUR,
    MARGINS,
    PEAKS_MMH,
    RATES_MMH,
    TOTALS_MM,
    case_sums,
    frames,
    held_out_records,
    issue_times,
    test_records,
    wet_share,
)
from benchmarks.radar_peers import CACHE, LINDA_ENSEMBLE, PEERS, SUBSET, peer_sums
from rainahead.data.observations import step_of
from rainahead.scores.bootstrap import draw_weights, resample, with_interval
from rainahead.scores.events import reaches
from rainahead.scores.spatial import WAVELENGTHS

OURS, EXTRAPOLATION = "lagrangian", "extrapolation"
BLOCKS = 8
"""Of consecutive issue times, which are resampled together."""
ENSEMBLE_SCORES = {
    "Brier": "brier",
    "CRPS": "crps",
    "CRPS of totals": "total crps",
    "CRPS of log peaks": "peak crps",
    "MSE": "mse",
}
ENOUGH = {"cells": 5000, "boxes": 100}
"""In a bin of the reliability table."""


def own_sums(model, record, time):
    """40 members, as for an alert. Scores that are compared with a peer's take the first 20."""
    steps = HOUR // step_of(record)
    made = rainahead.forecast(record, model, at=time, lead=HOUR, members=40)
    at_leads = made.isel(time=[steps // 2 - 1, -1])
    moved = rainahead.forecast(record, EXTRAPOLATION, at=time, lead=HOUR, every="30min")
    return case_sums(
        frames(record, time, 1, steps),
        {OURS: at_leads["rain"].values, EXTRAPOLATION: moved["rain"].values},
        members=made["rain_members"].values,
        mean=at_leads["rain_mean"].values,
        chances=at_leads["rain_probability"].values,
    )


def totals(cases, margin, seed=0):
    """Each sum over all the cases, and then over each resample of their blocks."""
    groups = np.array_split(np.arange(len(cases)), min(BLOCKS, len(cases)))
    blocks = [
        {key: sum(cases[at][margin][key] for at in group) for key in cases[0][margin]} for group in groups
    ]
    return resample(blocks, draw_weights(len(blocks), resamples=2000, seed=seed))


def csi(sums, label):
    """(resample, rate, lead)"""
    hits = sums[label, "hits"]
    return hits / np.maximum(sums[label, "said"] + sums[label, "came"] - hits, 1)


def maps_in(sums):
    return [key[0] for key in sums if key[1:] == ("hits",)]


def score(sums, key):
    cases = sums["boxes"] if key in ("total crps", "peak crps") else sums["cells"].sum(axis=1)
    return sums[key].reshape(len(cases), -1).sum(axis=1) / cases / (len(RATES_MMH) if "brier" in key else 1)


def ratios(ours, peers):
    """Per score and resample, against the peer that is best in that score on the sample itself."""
    their_csi = [csi(sums, label).mean(axis=(1, 2)) for sums in peers.values() for label in maps_in(sums)]
    found = {"CSI": csi(ours, OURS).mean(axis=(1, 2)) / max(their_csi, key=lambda values: values[0])}
    for title, key in ENSEMBLE_SCORES.items():
        best = min((score(sums, key) for sums in peers.values() if key in sums), key=lambda values: values[0])
        found[title] = score(ours, key) / best
        if key == "brier":
            found["Brier, closed form"] = score(ours, "own brier") / best
    return found


def with_range(values):
    value, low, high = with_interval(values[:, None], BLOCKS)[:, 0]
    return f"{value:.3f}" if math.isnan(low) else f"{value:.3f} ({low:.2f} to {high:.2f})"


def print_ratios(runs, margin, title):
    found = {}
    for seed, (name, run) in enumerate(runs.items()):
        sums = {label: totals(cases, margin, seed) for label, cases in run.items()}
        found[name] = ratios(sums.pop(OURS), sums)
    rows = list(found.values())
    length = min(len(row["CSI"]) for row in rows)
    found["geometric mean"] = {
        key: np.exp(np.mean([np.log(row[key][:length]) for row in rows], axis=0)) for key in rows[0]
    }
    table = [
        {"Set": name} | {key: with_range(values) for key, values in row.items()}
        for name, row in found.items()
    ]
    print_table(table, title=title)


def print_scores(runs):
    maps, ensembles = {}, []
    for name, run in runs.items():
        for model, cases in run.items():
            sums = totals(cases, MARGINS[0])
            for label in maps_in(sums):
                maps.setdefault(label, {"CSI": label})[name] = csi(sums, label)[0].mean()
            if "crps" in sums:
                ensembles.append(
                    {"Set": name, "Model": model}
                    | {title: score(sums, key)[0] for title, key in ENSEMBLE_SCORES.items()}
                )
    print_table(list(maps.values()), title="CSI")
    print_table(ensembles, title="Ensembles of 20")


def print_honesty(own):
    rows = []
    for name, sums in own.items():
        power = (sums["power"][0] / sums["observed power"][0])[:, (WAVELENGTHS >= 4) & (WAVELENGTHS <= 64)]
        areas = sums[OURS, "said"][0].sum(axis=1) / sums[OURS, "came"][0].sum(axis=1)
        rows.append(
            {"Set": name, "Water": np.divide(*sums[OURS, "water"][0])}
            | {f"Area of {rate} mm/h": area for rate, area in zip(RATES_MMH, areas, strict=True)}
            | {
                "Members' power": f"{power.min():.2f} to {power.max():.2f}",
                "Members' change": np.divide(*sums["change"][0]),
                "CSI at 30 min over extrapolation": csi(sums, OURS)[0, :, 0].mean()
                / csi(sums, EXTRAPOLATION)[0, :, 0].mean(),
            }
        )
    print_table(rows, title="Forecast over observed")


def widest_gap(bins, enough):
    count, said, came = bins
    gaps = ((came - said) / np.maximum(count, 1))[count >= enough]
    return f"{max(gaps, key=abs):+.3f} ({len(gaps)})" if len(gaps) else "too few"


def print_reliability(own):
    kinds = [
        ("rate in a cell", "own rates", RATES_MMH, "cells"),
        ("total in a cell", "total 1", TOTALS_MM, "cells"),
        (f"total over {BOX} x {BOX}", f"total {BOX}", TOTALS_MM, "boxes"),
        *(
            (f"anywhere in {side} x {side}", f"peak {side}", PEAKS_MMH, "boxes")
            for side in (BOX, 4 * BOX, 8 * BOX)
        ),
    ]
    rows = [
        {"Chance of": title, "At least": f"{level:g}"}
        | {name: widest_gap(sums[key][0, at], ENOUGH[unit]) for name, sums in own.items()}
        for title, key, levels, unit in kinds
        for at, level in enumerate(levels)
    ]
    print_table(rows, title="Observed frequency less chance, in the worst of so many full bins")


def print_long_leads(model, data, sets):
    """Issue times are spread over all weather: wet ones alone would flatter any forecast against climate."""
    rows = []
    for name, (record, count) in sets.items():
        if not (folder := data / "radar" / "archives" / "train" / name).is_dir():
            continue
        training = rainahead.read(folder).isel(time=slice(None, None, 7))
        frequency = np.array([wet_share(training, rate).mean() for rate in RATES_MMH])
        for weather, least in (("any", 0), ("wet", 0.02)):
            errors = sum(
                _brier_sums(model, record, time, frequency)
                for time in issue_times(record, count, steps=0, least_share=least)
            )
            skill = 1 - errors[0] / errors[1]
            overall = 1 - errors[0].sum(axis=0) / errors[1].sum(axis=0)
            rows.append(
                {"Set": name, "Weather at issue": weather}
                | {f"{hours} h": overall[2 * hours - 1] for hours in range(1, 7)}
                | {f"Lowest at {rate} mm/h": own.min() for rate, own in zip(RATES_MMH, skill, strict=True)}
            )
    if rows:
        print_table(
            rows,
            title="Brier skill against the archive's training frequency; the lowest is of all half hours",
        )


def _brier_sums(model, record, time, frequency):
    """([ours, the frequency's], rate, lead)"""
    made = rainahead.forecast(record, model, at=time, lead="6h", every="30min", variables="rain_probability")
    present = np.isin(made["time"], record["time"])
    observed = np.full(made["rain_probability"].shape[1:], np.nan, np.float32)
    observed[present] = record["rain"].sel(time=made["time"][present]).values
    came = np.stack([reaches(observed, rate) for rate in RATES_MMH])
    said = (np.nan_to_num(made["rain_probability"].values), frequency[:, None, None, None])
    return np.array([(np.square(chance - came) * np.isfinite(observed)).sum(axis=(2, 3)) for chance in said])


def print_own(cases):
    """What needs no peer, up to the edge of coverage."""
    pooled = [case for own in cases.values() for case in own]
    own = {name: totals(some, 0) for name, some in (cases | {"pooled": pooled}).items()}
    print_honesty(own)
    print_reliability(own)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", default="lagrangian-radar")
    parser.add_argument("--cache", type=Path, default=CACHE, help="for pysteps' sums")
    parser.add_argument("--only", nargs="+", help="names of sets; by default all")
    parser.add_argument("--held-out", action="store_true", help="the held-out training days, without pysteps")
    options = parser.parse_args()
    model = rainahead.load(options.model)
    sets = (held_out_records if options.held_out else test_records)(options.data)
    sets = {name: sets[name] for name in options.only or sets}
    if options.held_out:
        times = {
            name: issue_times(record, count, steps=HOUR // step_of(record))
            for name, (record, count) in sets.items()
        }
        print_own(
            {name: [own_sums(model, sets[name][0], time) for time in own] for name, own in times.items()}
        )
    else:
        print_beside_pysteps(model, sets, options.cache)
    print_long_leads(model, options.data, sets)


def print_beside_pysteps(model, sets, cache):
    runs, subsets = {}, {}
    for name, (record, count) in sets.items():
        times = issue_times(record, count, steps=HOUR // step_of(record))
        runs[name] = {OURS: [own_sums(model, record, time) for time in times]} | {
            label: [peer_sums(label, name, record, time, cache) for time in times]
            for label in PEERS
            if label != LINDA_ENSEMBLE
        }
        theirs = [peer_sums(LINDA_ENSEMBLE, name, record, time, cache) for time in times[SUBSET]]
        subsets[name] = {OURS: runs[name][OURS][SUBSET], LINDA_ENSEMBLE: theirs}
    for margin in MARGINS:
        print_ratios(runs, margin, f"Over the best of pysteps, with a margin of {margin} cells")
    print_ratios(subsets, MARGINS[0], "Over LINDA's ensemble, on every eighth issue time")
    print_scores(runs)
    print_own({name: run[OURS] for name, run in runs.items()})


if __name__ == "__main__":
    main()
