"""Storm tracks beside pysteps' tdating: the same cells, the same centres and the same truth for both."""

import contextlib
import io
import time
import warnings
from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.measure import print_table
from rainahead.data.ground import Ground
from rainahead.data.observations import step_of
from rainahead.physics.reflectivity import MARSHALL_PALMER
from rainahead.physics.storm_cells import StormCells
from rainahead.physics.storm_paths import follow
from rainahead.products.tracks.table import MINUTE, CellOptions, cell_table

with contextlib.redirect_stdout(io.StringIO()):
    from pysteps import motion
    from pysteps.tracking import tdating

LEAD, WARM_UP = 30, 30
JUDGES = ("tdating", "Rainahead", "overlap")
MEMORIES = (10, 20, 30, 60)
_LUCAS_KANADE = motion.get_method("LK")


def as_dbz(rain):
    """Dry is 0 dBZ, and what is not seen stays NaN."""
    a, b = MARSHALL_PALMER
    return 10 * np.log10(np.maximum(a * rain.astype(np.float64) ** b, 1))


def run_tdating(dbz, flow, cells=None):
    """Each frame's map of track numbers. With `cells`, it follows those and not its own."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(mock.patch.object(tdating.motion, "get_method", lambda name: flow))
        if cells is not None:
            given = map(_as_detected, cells)
            stack.enter_context(mock.patch.object(tdating.tstorm_detect, "detection", side_effect=given))
        return tdating.dating(dbz, list(range(len(dbz))))[2]


def _as_detected(cells):
    labels = np.zeros(cells.shape)
    labels.flat[cells.pixels] = cells.owners + 1
    rows = [
        (number, part.real.astype(int), part.imag.astype(int), part.real.mean(), part.imag.mean())
        for number, part in enumerate(cells.parts(), 1)
    ]
    return pd.DataFrame(rows, columns=["ID", "x", "y", "cen_x", "cen_y"]), labels


def _as_cells(labels):
    pixels = np.flatnonzero(labels)
    return StormCells(labels.shape, pixels, np.unique(labels.take(pixels), return_inverse=True)[1])


def names_by_tdating(cells, maps):
    """Per frame, the name of each cell's track. It links nothing before its third frame."""
    firsts = [own.pixels[np.unique(own.owners, return_index=True)[1]] for own in cells]
    return [
        [name if index else -name for name in labels.take(first).tolist()]
        for index, (labels, first) in enumerate(zip(maps, firsts, strict=True))
    ]


def names_by_overlap(cells):
    """A judge with no motion: two cells are one if each is the other's largest overlap."""
    names = [[(0, number) for number in range(len(cells[0]))]]
    for index in range(1, len(cells)):
        old, new = cells[index - 1], cells[index]
        _, before, after = np.intersect1d(old.pixels, new.pixels, return_indices=True)
        shared = np.zeros((len(old) + 1, len(new) + 1))
        np.add.at(shared, (old.owners[before], new.owners[after]), 1)
        names.append([])
        for number, source in enumerate(shared.argmax(axis=0)[:-1]):
            is_mutual = shared[source, number] and shared[source].argmax() == number
            names[-1].append(names[-2][source] if is_mutual else (index, number))
    return names


def by_rainahead(rain, minutes, cells, **scales):
    """Per frame, each cell's track and its velocity in pixels per minute."""
    given = iter(cells)
    tracks = follow(zip(minutes, rain, strict=True), lambda frame: next(given), **scales)
    found = {(one.minute, one.centre): (track, one.velocity) for track in tracks for one in track.sightings}
    pairs = [
        [found[minute, centre] for centre in own.centres] for minute, own in zip(minutes, cells, strict=True)
    ]
    return [[track for track, _ in own] for own in pairs], [
        [velocity for _, velocity in own] for own in pairs
    ]


def ways_of_tdating(past):
    """tdating forecasts nothing, so these go on from its track: rows of minute, centre and flow."""
    minutes, centres, flows = map(np.array, zip(*past, strict=True))
    ways = {"flow": flows[-1]}
    for memory in MEMORIES:
        recent = minutes >= minutes[-1] - memory
        ways[f"flow of {memory} min"] = flow = np.nanmean(flows[recent])
        line = np.polyfit(minutes[recent], centres[recent], 1)[0] if recent.sum() > 2 else flow
        ways[f"line of {memory} min"] = line
        for share in (0.15, 0.3, 0.5):
            ways[f"flow and {share:.0%} line of {memory} min"] = share * line + (1 - share) * flow
    return ways


def errors(spell, cells, maps, flows):
    """A row for each cell, issue time and judge that still knows the cell 30 minutes later. In km."""
    step, km = step_of(spell) / MINUTE, Ground(spell).pixel_km
    minutes = ((spell.indexes["time"] - spell.indexes["time"][0]) / MINUTE).tolist()
    ours, velocities = by_rainahead(spell["rain"].values, minutes, cells, step_minutes=step, pixel_km=km)
    names = dict(zip(JUDGES, (names_by_tdating(cells, maps), ours, names_by_overlap(cells)), strict=True))
    pasts = {}
    for index, own in enumerate(cells):
        later = index + round(LEAD / step)
        for number, (centre, part) in enumerate(zip(own.centres, own.parts(), strict=True)):
            flow = np.nan
            if index >= 2:
                flow = (
                    complex(*flows[index - 2][:, part.imag.astype(int), part.real.astype(int)].mean(axis=1))
                    / step
                )
            past = pasts.setdefault(names["tdating"][index][number], [])
            past.append((minutes[index], centre, flow))
            if minutes[index] < WARM_UP or later >= len(cells):
                continue
            said = {"Rainahead": velocities[index][number], "standing still": 0, **ways_of_tdating(past)}
            for judge, named in names.items():
                if named[index][number] in named[later]:
                    moved = cells[later].centres[named[later].index(named[index][number])] - centre
                    yield {"judge": judge} | {
                        way: km * abs(LEAD * velocity - moved) for way, velocity in said.items()
                    }


def longest_run(spell):
    """tdating takes its frames to be evenly spaced, so it gets the longest stretch with none missing."""
    spell = spell.isel(time=spell["rain"].notnull().any(("y", "x")).values)
    runs = np.cumsum(spell.indexes["time"].diff() != step_of(spell))
    return spell.isel(time=runs == np.bincount(runs).argmax())


def measure(spell):
    """The CPU seconds of each whole tool, and the errors on the cells of each."""
    dbz, flows = as_dbz(spell["rain"].values), []

    def noted_flow(frames):
        flows.append(_LUCAS_KANADE(frames))
        return flows[-1]

    start = time.process_time()
    maps = run_tdating(dbz, noted_flow)
    middle = time.process_time()
    cell_table(spell)
    seconds = {"frames": len(dbz), "tdating": middle - start, "Rainahead": time.process_time() - middle}
    ground, again = Ground(spell), iter(flows)
    ours = [CellOptions().cells_in(rain, ground) for rain in spell["rain"].values]
    both = {
        "tdating's": ([_as_cells(labels) for labels in maps], maps),
        "Rainahead's": (ours, run_tdating(dbz, lambda frames: next(again), ours)),
    }
    return seconds, [
        {"cells": name} | row for name, own in both.items() for row in errors(spell, *own, flows)
    ]


def summary(cases, random):
    """tdating gets whichever of its ways turns out best. The interval comes from drawing whole spells."""
    means = cases.drop(columns=["archive", "cells", "judge", "spell"]).mean()
    best = means.drop(["Rainahead", "standing still"]).idxmin()
    sums = cases.groupby("spell")[["Rainahead", best]].sum().to_numpy()
    drawn = sums[random.integers(len(sums), size=(2000, len(sums)))].sum(axis=1)
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
    return {
        "Cases": len(cases),
        "Standing still": means["standing still"],
        "tdating": means[best],
        "Rainahead": means["Rainahead"],
        "Ratio": f"{means['Rainahead'] / means[best]:.2f} ({low:.2f} to {high:.2f})",
        "tdating's best way": best,
    }


def compare(archives):
    rows, times = [], []
    for name, spells in archives.items():
        seconds = Counter()
        for number, spell in enumerate(map(longest_run, spells)):
            if np.ptp(spell.indexes["time"]) >= (WARM_UP + LEAD) * MINUTE:
                taken, own = measure(spell)
                seconds.update(taken, spells=1)
                rows += [{"archive": name, "spell": number} | row for row in own]
        times.append({"archive": name, **seconds, "ratio": seconds["tdating"] / seconds["Rainahead"]})
    print_table(times, title="CPU seconds")
    random, groups = np.random.default_rng(0), pd.DataFrame(rows).groupby(["archive", "cells", "judge"])
    table = [
        dict(zip(("Archive", "Cells", "Judge"), key, strict=True)) | summary(own, random)
        for key, own in groups
    ]
    print_table(table, title=f"Mean position error at {LEAD} minutes, in km")
