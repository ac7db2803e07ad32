"""Blending beside pysteps, with weather models simulated from the rain that came, and with one real run.

The simulated models test the method, and say nothing of skill. pysteps takes long, so each case is kept.
"""

import contextlib
import io
import pickle
import tempfile
import time
import warnings
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from scipy.fft import next_fast_len

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.peers import DRY_DB, WET_DB, from_decibels, motion, nowcast, to_decibels
from benchmarks.radar import with_range
from benchmarks.radar_cases import frames, held_out_records, test_records, wet_share
from benchmarks.simulated_models import CELLS, HOUR, QUALITIES, simulated_run
from rainahead.data.geometry import cell_size_km, mean_side_km
from rainahead.data.observations import notes_of, step_of
from rainahead.scores.bootstrap import draw_weights
from rainahead.scores.ensembles import member_sums

ARCHIVES = {"catalonia": "12min", "singapore": "15min", "slovenia": "15min"}
"""Each with the step that both sides get. On every frame, pysteps would take hours."""
LEADS_MINUTES = np.array([30, 60, 120, 180, 240, 300, 360])
MEMBERS = 10
HOURS_BEFORE, HOURS_AFTER = 6, 8
"""The run's reach around the issue time."""
OURS, NOWCAST, MODEL, STEPS = "blend", "nowcast alone", "model alone", "STEPS blending"
LINEAR_MINUTES = ((30, 120), (60, 180), (120, 240), (240, 480))
"""From when to when linear blending passes from STEPS to the model. The third is pysteps' default."""


def thinned(record, step):
    times = record.indexes["time"]
    return record.isel(time=times == times.floor(step)).assign_attrs(step=step, interval=step)


def lead_steps(record):
    return (LEADS_MINUTES * 60 // step_of(record).total_seconds()).astype(int).tolist()


def wet_hours(record, count):
    """Full hours, spread evenly over those that are wet and have most of the run's hours around them."""
    times, step = record["time"].values, step_of(record).to_timedelta64()
    hours = times[times == times.astype("datetime64[h]")]
    around = hours[:, None] + np.arange(-HOURS_BEFORE - 1, HOURS_AFTER + 1) * HOUR
    usable = np.isin(around, times).mean(axis=1) > 0.8
    usable &= np.isin(hours[:, None] - np.arange(4) * step, times).all(axis=1)
    wet = hours[usable][wet_share(record.sel(time=hours[usable])) >= 0.02]
    return wet[np.unique(np.linspace(0, len(wet) - 1, count).round().astype(int))]


def on_radar(run, record, issue_time):
    """(step, y, x) from the issue time on, linear between the middles of the run's hours."""
    step = step_of(record).to_timedelta64()
    times = issue_time + np.arange(lead_steps(record)[-1] + 1) * step
    coarse = run["rain"].interp(time=times + np.timedelta64(30, "m")).values.astype(np.float32)
    fine = np.stack([cv2.resize(field, None, fx=CELLS, fy=CELLS) for field in coarse])
    pads = [
        (0, whole - own)
        for whole, own in zip((len(fine), *record["rain"].shape[1:]), fine.shape, strict=True)
    ]
    return np.pad(fine, pads, mode="edge")


def steps_blending(past, model, steps, issue_time, scales):
    """With the model's motion estimated once an hour, which saves pysteps time."""
    from pysteps import blending

    rows, columns = past.shape[1:]
    pads = [(0, 0), *((0, next_fast_len(size) - size) for size in (rows, columns))]
    past, model = to_decibels(np.pad(past, pads, constant_values=np.nan)), to_decibels(np.pad(model, pads))
    per_hour, flow = round(60 / scales["step_minutes"]), motion.get_method("LK")
    hourly = [flow(model[at : at + 2]) for at in range(0, len(model) - 1, per_hour)]
    velocities = np.stack([hourly[min(at // per_hour, len(hourly) - 1)] for at in range(len(model))])
    with tempfile.TemporaryDirectory() as folder:
        made = blending.get_method("steps")(
            past[-3:],
            model[None],
            flow(past),
            velocities[None].astype(np.float32),
            steps,
            scales["step_minutes"],
            pd.Timestamp(issue_time).to_pydatetime(),
            MEMBERS,
            precip_thr=WET_DB,
            kmperpixel=scales["cell_km"],
            fft_method="scipy",
            outdir_path_skill=folder,
            seed=0,
        )
    return from_decibels(np.nan_to_num(made, nan=DRY_DB))[..., :rows, :columns]


def crps_sums(members, observed):
    members = np.nan_to_num(members).astype(np.float32)
    return np.array(
        [
            member_sums(np.ascontiguousarray(members[:, lead]), truth, np.isfinite(truth))["crps"]
            if len(members) > 1
            else np.nansum(np.abs(members[0, lead] - truth))
            for lead, truth in enumerate(observed)
        ]
    )


def ours(record, issue_time, run):
    made = rainahead.forecast(
        record, at=issue_time, lead="6h", members=MEMBERS, variables="rain_members", nwp=run
    )
    return made["rain_members"].values[:, np.array(lead_steps(record)) - 1]


def timed(call, *given):
    start = time.process_time()
    return call(*given), time.process_time() - start


def theirs(record, issue_time, runs, observed):
    """Per quality and method, the CRPS sums; and the CPU seconds of STEPS blending."""
    minutes = step_of(record).total_seconds() / 60
    steps, past = lead_steps(record), frames(record, issue_time, -3, 0)
    scales = {"step_minutes": minutes, "cell_km": mean_side_km(cell_size_km(record))}
    alone = nowcast("steps", past, steps, members=MEMBERS, **scales, domain="spectral", fft_method="scipy")
    found = {}
    for quality, run in runs.items():
        model = on_radar(run, record, issue_time)
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            blended, seconds = timed(steps_blending, past, model, steps, issue_time, scales)
        sums = {STEPS: crps_sums(blended, observed), MODEL: crps_sums(model[None, steps], observed)}
        filled = np.where(np.isnan(alone), model[steps], alone)
        for start, end in LINEAR_MINUTES:  # pysteps' formula, on one nowcast for all of them
            weight = np.clip((LEADS_MINUTES - start) / (end - start), 0, 1)[:, None, None]
            sums[f"linear, {start} to {end} min"] = crps_sums(
                filled + weight * (model[steps] - filled), observed
            )
        found[quality] = sums, seconds
    return found


def one_case(name, record, issue_time, other_time, cache):
    start, hours = issue_time - HOURS_BEFORE * HOUR, HOURS_BEFORE + HOURS_AFTER
    other = other_time - HOURS_BEFORE * HOUR
    runs = {quality: simulated_run(record, start, hours, quality, other_start=other) for quality in QUALITIES}
    observed = (
        record["rain"]
        .reindex(time=issue_time + np.array(lead_steps(record)) * step_of(record).to_timedelta64())
        .values
    )
    path = cache / f"{name}-{pd.Timestamp(issue_time):%Y%m%d%H}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(theirs(record, issue_time, runs, observed)))
    alone, case = crps_sums(ours(record, issue_time, None), observed), {}
    for quality, (sums, their_seconds) in pickle.loads(path.read_bytes()).items():
        members, seconds = timed(ours, record, issue_time, runs[quality])
        case[quality] = sums | {OURS: crps_sums(members, observed), NOWCAST: alone}
        case[quality]["seconds"] = np.array([seconds, their_seconds])
    return case


def print_simulated(cases):
    """Each archive counts alike: its sums are divided by those of its nowcast."""
    draws = [draw_weights(len(own), resamples=2000, seed=seed) for seed, own in enumerate(cases.values())]
    by_lead, overall = [], []
    for quality in QUALITIES:
        labels = [label for label in next(iter(cases.values()))[0][quality] if label != "seconds"]
        sums = {
            label: np.mean(
                [
                    weights
                    @ [case[quality][label] for case in own]
                    / sum(case[quality][NOWCAST] for case in own).mean()
                    for own, weights in zip(cases.values(), draws, strict=True)
                ],
                axis=0,
            )
            for label in labels
        }
        to_parent = sums[OURS][0] / np.minimum(sums[NOWCAST][0], sums[MODEL][0])
        by_lead.append(
            {"Model": quality} | dict(zip((f"{lead} min" for lead in LEADS_MINUTES), to_parent, strict=True))
        )
        linear = min(
            (label for label in labels if label.startswith("linear")), key=lambda one: sums[one][0].sum()
        )
        ratios = {
            title: with_range(sums[OURS].sum(axis=1) / sums[label].sum(axis=1))
            for title, label in {NOWCAST: NOWCAST, MODEL: MODEL, STEPS: STEPS, "best linear": linear}.items()
        }
        overall.append({"Model": quality} | ratios | {"which is": linear})
    print_table(by_lead, title="CRPS of the blend over that of the better parent")
    print_table(overall, title="CRPS of the blend over that of each other, all leads together")
    seconds = {
        name: np.mean([one["seconds"] for case in own for one in case.values()], axis=0)
        for name, own in cases.items()
    }
    rows = [
        {
            "Archive": name,
            "Cases": len(cases[name]),
            "Ours, s": own,
            "STEPS blending, s": other,
            "Ratio": other / own,
        }
        for name, (own, other) in seconds.items()
    ]
    print_table(rows, title="CPU seconds for one forecast, on one thread")


def print_real(data):
    observed, rows = rainahead.read(data / "nwp" / "stage2"), []
    for hour in (3, 6, 9, 12, 15, 18):
        at = observed["time"].values[hour]
        truth = observed["rain"].sel(time=at + np.arange(1, 7) * HOUR).values
        alone, blend = (
            rainahead.forecast(observed, at=at, lead="6h", members=20, variables="rain_members", nwp=nwp)
            for nwp in (None, data / "nwp" / "wrf")
        )
        crps = [crps_sums(made["rain_members"].values, truth).sum() for made in (blend, alone)]
        said = next(note for note in notes_of(blend) if note.startswith("Blended"))
        rows.append(
            {
                "Issued": f"{hour:02} UTC",
                "CRPS over the nowcast's": crps[0] / crps[1],
                "Note": said.partition(". ")[2],
            }
        )
    print_table(rows, title="The real pair")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--cache", type=Path, default=Path("benchmarks/output/blending"))
    parser.add_argument("--cases", type=int, default=5, help="for each archive; 0 for the real pair alone")
    parser.add_argument("--held-out", action="store_true", help="the held-out training days")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    options.cache.mkdir(parents=True, exist_ok=True)
    sets, cases = (held_out_records if options.held_out else test_records)(options.data), {}
    for name in ARCHIVES if options.cases else ():
        record = thinned(sets[name][0], ARCHIVES[name])
        times = wet_hours(record, options.cases)
        others = np.roll(times, len(times) // 2)
        cases[name] = [
            one_case(name, record, *pair, options.cache) for pair in zip(times, others, strict=True)
        ]
    if cases:
        print_simulated(cases)
    print_real(options.data)


if __name__ == "__main__":
    main()
