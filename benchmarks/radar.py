"""Skill on the test events, beside pysteps, with and without a margin at the edge of coverage."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.peers import Pysteps, wet_issue_times
from rainahead.data.observations import step_of
from rainahead.data.quantities import observed
from rainahead.data.request import make_request
from rainahead.data.windows import Cases, cut_windows
from rainahead.scores.events import reaches

OURS, STEPS, PLAIN = "lagrangian", "STEPS", "pysteps extrapolation"
STEADY = "steady STEPS"
"""Without its perturbation of the motion."""
METHOD = {"lead": "60min", "every": "30min", "members": 20, "thresholds": [0.5, 2, 8], "scales": [1]}
MARGIN = 32
ENOUGH_CELLS = 5000
"""In a bin of the reliability table."""
TOTALS_MM, AREAS_KM, ENOUGH_AREAS = (0.5, 2, 5, 10), (1, 10, 30), 200


def peers(cache):
    return {
        PLAIN: Pysteps("extrapolation", cache),
        "S-PROG": Pysteps("sprog", cache),
        "LINDA": Pysteps("linda", cache),
        STEPS: Pysteps("steps", cache),
        "STEPS with cuts": Pysteps("steps", cache, with_cuts=True),
        STEADY: Pysteps("steps", cache, vel_pert_method=None),
        "steady STEPS with cuts": Pysteps("steps", cache, with_cuts=True, vel_pert_method=None),
    }


def by_lead(scores, score):
    return scores[(scores["score"] == score) & (scores["lead"] != "all") & (scores["season"] == "all")]


def summary(scores):
    """Per model: sums over cases, then the mean over leads and thresholds."""
    csi = by_lead(scores, "csi")
    columns = {"CSI": csi.groupby("model", sort=False)["value"].mean()}
    columns |= {
        f"CSI {level:g}": rows.groupby("model")["value"].mean() for level, rows in csi.groupby("threshold")
    }
    for title, score in (("MSE", "mse"), ("Brier", "brier"), ("CRPS", "crps")):
        columns[title] = by_lead(scores, score).groupby("model")["value"].mean()
    return pd.DataFrame(columns).loc[columns["CSI"].index]


def ratios(table, rivals):
    best = table.loc[rivals].filter(like="CSI").max()
    return pd.concat(
        [
            table.loc[OURS, best.index] / best,
            (table.loc[OURS] / table.loc[[STEPS, STEADY]].min()).drop(best.index),
        ]
    )


def print_skill(runs, rivals, margin):
    tables = {event: summary(scores) for event, scores in runs.items()}
    for event, table in tables.items():
        print_table(table.rename_axis("Model").reset_index(), title=f"{event}, margin {margin}")
    against = pd.DataFrame({event: ratios(table, rivals) for event, table in tables.items()}).T
    against.loc["geometric mean"] = np.exp(np.log(against).mean())
    title = f"Margin {margin}: CSI over pysteps' best method; MSE, Brier and CRPS over the better STEPS"
    print_table(against.rename_axis("Event").reset_index(), title=title, digits=4)


def print_reliability(runs):
    rows = []
    for model in (OURS, STEPS, STEADY):
        events = (
            pd.concat(runs, names=["event"])
            .reset_index()
            .query("model == @model and lead == 'all' and season == 'all'")
        )
        bins = (
            events.pivot_table("value", ["event", "threshold", "bin"], "score")
            .filter(like="reliability")
            .dropna()
        )
        cells = bins["reliability_cells"]
        excess = (bins["reliability_observed"] - bins["reliability_forecast"]) * cells
        for event in [*runs, "pooled"]:
            sums = pd.DataFrame({"cells": cells, "excess": excess})
            sums = sums.groupby(["threshold", "bin"]).sum() if event == "pooled" else sums.loc[event]
            gaps = (sums["excess"] / sums["cells"])[sums["cells"] >= ENOUGH_CELLS]
            rows.append(
                {"Model": model, "Event": event}
                | {f"{level:g} mm/h": widest(gap) for level, gap in gaps.groupby("threshold")}
            )
    print_table(
        rows, title=f"Observed frequency less probability, in the worst bin of {ENOUGH_CELLS} cells or more"
    )


def widest(gaps):
    return f"{max(gaps, key=abs):+.2f}" if len(gaps) else "too few"


def print_spectra(runs):
    rows = []
    for event, scores in runs.items():
        power = by_lead(scores, "member_power_ratio").query("model in (@OURS, @STEPS) and 4 <= bin <= 64")
        spans = power.groupby(["model", "lead"])["value"].agg(
            lambda ratio: f"{ratio.min():.2f} to {ratio.max():.2f}"
        )
        rows.append({"Event": event} | {f"{model}, {lead}": span for (model, lead), span in spans.items()})
    print_table(rows, title="Members' power over the observed, at wavelengths of 4 to 64 cells")


def squares(values, side):
    rows, columns = (size // side for size in values.shape[-2:])
    whole = values[..., : rows * side, : columns * side]
    return whole.reshape(*values.shape[:-2], rows, side, columns, side).mean(axis=(-1, -3))


def print_totals(records, issues):
    """The chance of a one-hour total, per cell and as the mean over squares, from 40 members."""
    model, sums, changes = rainahead.load("lagrangian-radar"), {}, []
    for event, record in records.items():
        request = make_request(record, lead="60min", variables="total_members,rain_members", members=40)
        ours = theirs = 0
        for time in issues[event]:
            cases = Cases(np.array([time]))
            made = model.predict(cut_windows(record, cases, model.needs), request)
            fell = observed("rain", record, cases, request)[0]
            ours += np.abs(np.diff(np.log1p(made["rain_members"].values[:4, 0]), axis=1))[
                :, ~np.isnan(np.diff(fell, axis=0))
            ].mean()
            theirs += np.nanmean(np.abs(np.diff(np.log1p(fell), axis=0)))
            total = observed("total", record, cases, replace(request, lead_steps=(request.steps,)))[0, 0]
            for side in AREAS_KM:
                members, truth = squares(made["total_members"].values[:, 0, -1], side), squares(total, side)
                seen = ~np.isnan(truth)
                for level in TOTALS_MM:
                    chance = reaches(members[:, seen], level).mean(axis=0)
                    bins = np.minimum(chance * 5, 4).astype(int)
                    counted = [
                        np.bincount(bins, weights, 5)
                        for weights in (None, reaches(truth[seen], level) - chance)
                    ]
                    sums[side, level] = sums.get((side, level), 0) + np.array(counted)
        changes.append({"Event": event, "Members over observed": ours / theirs})
    rows = {side: {"Area": f"{side} km"} for side in AREAS_KM}
    for (side, level), (count, excess) in sums.items():
        enough = count >= ENOUGH_AREAS
        rows[side][f"{level:g} mm"] = f"{widest(excess[enough] / count[enough])} ({enough.sum()} of 5 bins)"
    title = (
        f"One-hour totals: observed frequency less probability, in the worst bin of {ENOUGH_AREAS} or more"
    )
    print_table(list(rows.values()), title=title)
    print_table(changes, title="Mean change of log rain from one frame to the next")


def print_leads(records, issues, runs):
    rows = []
    for event, record in records.items():
        goal = by_lead(runs[event], "csi").query("model == @PLAIN and lead_minutes == 30")["value"].mean()
        near = rainahead.verify(record, [OURS], at=issues[event], lead="60min", margin=MARGIN, scales=[1])
        csi = by_lead(near, "csi").query("model == @OURS").groupby("lead_minutes")["value"].mean()
        falls = (
            "over 60"
            if csi.iloc[-1] > goal
            else f"{np.interp(-goal, -np.minimum.accumulate(csi.values), csi.index):.0f}"
        )
        rows.append({"Event": event, "Minutes until CSI falls to pysteps' extrapolation at 30": falls})
        at = wet_issue_times(record, len(issues[event]), steps=pd.Timedelta("3h") // step_of(record))
        far = rainahead.verify(record, [OURS], at=at, lead="3h", every="1h", margin=MARGIN, scales=[1])
        for score, title in (("csi", "CSI"), ("brier_skill", "Brier skill")):
            values = (
                by_lead(far, score).query("threshold == 0.5").pivot_table("value", "lead_minutes", "model")
            )
            for model in (OURS, "extrapolation") if score == "csi" else (OURS,):
                rows[-1][f"{model}: {title} at 0.5 mm/h, +1, 2, 3 h"] = ", ".join(
                    map("{:.2f}".format, values[model])
                )
    print_table(rows, title="Skill against lead")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--cases", type=int, default=24, help="issue times per event")
    parser.add_argument(
        "--cache", type=Path, default=Path("benchmarks/output/pysteps"), help="for pysteps' nowcasts"
    )
    parser.add_argument("--networks", type=Path, help="the folder that benchmarks.radar_networks filled")
    options = parser.parse_args()
    records = {
        path.stem: rainahead.read(path).load() for path in sorted(options.data.glob("radar/test/*.nc"))
    }
    issues = {
        event: wet_issue_times(record, options.cases, steps=pd.Timedelta("1h") // step_of(record))
        for event, record in records.items()
    }
    rivals = peers(options.cache)
    networks = (
        {folder.name: rainahead.load(folder) for folder in sorted(options.networks.iterdir())}
        if options.networks
        else {}
    )
    for margin in (0, MARGIN):
        runs = {}
        for event, record in records.items():
            fitting = {name: model for name, model in networks.items() if not model.needs.misfit(record)}
            models = {OURS: OURS} | rivals | fitting
            runs[event] = rainahead.verify(
                record, models, at=issues[event], margin=margin, diagrams=True, **METHOD
            )
        print_skill(runs, list(rivals), margin)
    print_reliability(runs)
    print_spectra(runs)
    print_totals(records, issues)
    print_leads(records, issues, runs)


if __name__ == "__main__":
    main()
