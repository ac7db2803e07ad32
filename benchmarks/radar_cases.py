"""The issue times of the radar benchmark, and the sums by which one forecast of one hour is scored."""

import cv2
import numpy as np
import pandas as pd

import rainahead
from rainahead.data.observations import step_of
from rainahead.scores.ensembles import member_sums
from rainahead.scores.events import reaches
from rainahead.scores.spatial import Spectrum
from scripts.shipped_data import ARCHIVES, on_days

HOUR = pd.Timedelta("1h")
RATES_MMH, TOTALS_MM, PEAKS_MMH = (0.5, 2, 8), (0.5, 2, 5, 10), (8, 20, 50)
MARGINS = (32, 0)
BOX = 16
MEMBERS = 20
BINS = 5


def test_records(data):
    """By name, each with its number of issue times."""
    events = {path.stem.split("-")[0]: (path, 24) for path in sorted(data.glob("radar/test/*.nc"))}
    archives = {path.name: (path, 40) for path in sorted(data.glob("radar/archives/test/*"))}
    return {name: (rainahead.read(path), count) for name, (path, count) in (events | archives).items()}


def held_out_records(data):
    """The training days that the shipped weights did not learn from. Choices are made on these."""
    records = {name: rainahead.read(data / "radar" / "archives" / "train" / name) for name in ARCHIVES}
    del records["netherlands-winter"]  # its evenings are too short for long leads
    return {name: (record.isel(on_days(record, ARCHIVES[name][0])), 24) for name, record in records.items()}


def wet_share(record, rate=0.5):
    """Per frame, the share of the seen cells that have this rate."""
    shares = []
    for start in range(0, record.sizes["time"], 200):
        rain = record["rain"][start : start + 200].values
        shares.append(reaches(rain, rate).sum(axis=(1, 2)) / np.isfinite(rain).sum(axis=(1, 2)).clip(1))
    return np.concatenate(shares)


def issue_times(record, count, *, steps, first=9, least_share=0.02):
    """Spread evenly over the wet frames that have the three before them and the `steps` after them."""
    times, step = record["time"].values, step_of(record).to_timedelta64()
    is_whole = np.isin(times[:, None] + np.arange(-3, steps + 1) * step, times).all(axis=1)
    usable = is_whole & (wet_share(record) >= least_share)
    wet = first + np.flatnonzero(usable[first:])
    return times[wet[np.unique(np.linspace(0, len(wet) - 1, count).round().astype(int))]]


def frames(record, time, first, last):
    """The rain from `first` to `last` steps after this time."""
    return (
        record["rain"].sel(time=time + np.arange(first, last + 1) * step_of(record).to_timedelta64()).values
    )


def case_sums(observed, maps, *, members=None, mean=None, chances=None):
    """Per margin, everything that adds up over cases. A missing forecast counts as dry.

    `observed` holds every step of the hour, and so do `members`, (member, step, y, x). The others are for
    30 and 60 minutes: `maps` by label and `mean`, (lead, y, x), and `chances`, (rate, lead, y, x).
    """
    leads = [len(observed) // 2 - 1, len(observed) - 1]
    members = None if members is None else np.nan_to_num(members).astype(np.float32, copy=False)
    covered = np.pad(np.isfinite(observed[leads]).any(axis=0), 1).view(np.uint8)
    inset = cv2.distanceTransform(covered, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
    results = {}
    for margin in MARGINS:
        truth = np.where(inset > margin, observed, np.nan)
        sums = {"cells": np.isfinite(truth[leads]).sum(axis=(1, 2))}
        for label, drawn in maps.items():
            sums |= {(label, name): value for name, value in _of_map(np.nan_to_num(drawn), truth[leads])}
        if chances is not None:
            sums |= {
                f"own {name}": value for name, value in _of_chances(np.nan_to_num(chances), truth[leads])
            }
        if members is not None:
            own = members[:MEMBERS, leads]
            sums |= dict(_of_members(own, own.mean(axis=0) if mean is None else mean, truth[leads]))
            sums |= dict(_of_hour(members, truth))
        results[margin] = sums
    return results


def _of_map(drawn, truth):
    drawn = np.where(np.isnan(truth), 0, drawn)
    said, came = (np.stack([reaches(rain, rate) for rate in RATES_MMH]) for rain in (drawn, truth))
    yield "hits", (said & came).sum(axis=(2, 3))
    yield "said", said.sum(axis=(2, 3))
    yield "came", came.sum(axis=(2, 3))
    yield "water", np.array([drawn.sum(dtype=np.float64), np.nansum(truth, dtype=np.float64)])


def _of_chances(chances, truth):
    seen = np.isfinite(truth)
    came = np.stack([reaches(truth, rate) for rate in RATES_MMH])
    yield "brier", (np.square(chances - came) * seen).sum(axis=(2, 3), dtype=np.float64)
    yield (
        "rates",
        np.stack([_bins(chance[seen], event[seen]) for chance, event in zip(chances, came, strict=True)]),
    )


def _of_members(members, mean, truth):
    seen = np.isfinite(truth)
    yield from _of_chances(np.stack([reaches(members, rate).mean(axis=0) for rate in RATES_MMH]), truth)
    yield "mse", np.nansum(np.square(np.nan_to_num(mean) - truth), axis=(1, 2), dtype=np.float64)
    yield "crps", np.array([_crps(members[:, lead], truth[lead]) for lead in range(len(truth))])
    spectrum = Spectrum(truth.shape[1:])
    yield "power", np.stack([spectrum(members[:, lead] * seen[lead]) / len(members) for lead in (0, 1)])
    yield "observed power", np.stack([spectrum(np.nan_to_num(frame)[None]) for frame in truth])


def _of_hour(members, truth):
    """The hour's total and peak. A box counts if all of it was seen throughout."""
    total, observed_total = members.mean(axis=1), truth.mean(axis=0)
    peak, observed_peak = members.max(axis=1), truth.max(axis=0)
    yield "boxes", np.isfinite(_pooled(observed_total, BOX, np.mean)).sum()
    yield "total crps", _crps(_pooled(total[:MEMBERS], BOX, np.mean), _pooled(observed_total, BOX, np.mean))
    yield (
        "peak crps",
        _crps(*(np.log1p(_pooled(values, BOX, np.max)) for values in (peak[:MEMBERS], observed_peak))),
    )
    for side in (1, BOX):
        pooled = (_pooled(values, side, np.mean) for values in (total, observed_total))
        yield f"total {side}", _member_bins(*pooled, TOTALS_MM)
    # For "anywhere", unseen cells are left out on both sides, and half of the box must remain.
    seen = np.isfinite(observed_peak)
    for side in (BOX, 4 * BOX, 8 * BOX):
        ours, theirs = (_pooled(np.where(seen, values, 0), side, np.max) for values in (peak, observed_peak))
        theirs[_pooled(seen, side, np.mean) < 0.5] = np.nan
        yield f"peak {side}", _member_bins(ours, theirs, PEAKS_MMH)
    changes = (np.abs(np.diff(np.log1p(rain), axis=0)) for rain in (members[0] + 0 * truth, truth))
    yield "change", np.array([np.nansum(change, dtype=np.float64) for change in changes])


def _pooled(values, side, combine):
    """Over whole boxes, laid out from the middle of the grid."""
    for axis in (-2, -1):
        count, rest = divmod(values.shape[axis], side)
        values = values.take(rest // 2 + np.arange(count * side).reshape(count, side), axis=axis)
        values = combine(values, axis=axis)
    return values


def _crps(members, truth):
    return member_sums(np.ascontiguousarray(members), truth, np.isfinite(truth))["crps"]


def _member_bins(members, truth, thresholds):
    seen = np.isfinite(truth)
    members, truth = members[:, seen], truth[seen]
    return np.stack(
        [_bins(reaches(members, level).mean(axis=0), reaches(truth, level)) for level in thresholds]
    )


def _bins(chance, came):
    """([cases, sum of chances, events], bin)"""
    bins = np.minimum(chance * BINS + 1e-6, BINS - 1).astype(int)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, chance, came)]).astype(np.float64)
