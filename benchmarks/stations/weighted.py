"""Scores on a weighted sample of a record's cases, with intervals from a bootstrap of whole weeks."""

import numpy as np
import pandas as pd

from rainahead.data.observations import step_of
from rainahead.data.request import make_request
from rainahead.data.windows import Cases, cut_windows
from rainahead.scores.events import reaches

THRESHOLDS = (0.5, 5, 10)
BANDS = ((0, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 0.7), (0.7, 1.01))
HOUR = pd.Timedelta("1h")
_RESAMPLES = 1000


def hourly_totals(record):
    """(time, station): the mm in the hour up to each stamp, on the regular step."""
    step, times = step_of(record), record.indexes["time"]
    rain = record["rain"].to_pandas().reindex(pd.date_range(times[0], times[-1], freq=step))
    return rain.rolling(HOUR // step).mean().astype(np.float32)


def sample_cases(record, start, *, most=(10_000, 16_000, 2_000), hour=1):
    """Issue times from `start` at which a gauge reports, with the mm of the first or second hour after them.

    Up to `most` are drawn from those with 5 mm in that hour, from those with rain in the network then or in
    the hour before the issue time, and from the rest. Each weighs as many as it stands for.
    """
    totals = hourly_totals(record.sel(time=slice(pd.Timestamp(start) - HOUR, None)))
    past, came = totals.to_numpy(), totals.shift(-hour * (HOUR // step_of(record))).to_numpy()
    is_case = ~np.isnan(past + came) & (totals.index >= start)[:, None]
    is_heavy, is_wet = reaches(came, 5), (past + came > 0).any(axis=1, keepdims=True)
    random, parts = np.random.default_rng(0), []
    for stratum, count in zip((is_heavy, is_wet & ~is_heavy, ~is_wet), most, strict=True):
        every = np.flatnonzero(is_case & stratum)
        chosen = random.choice(every, min(count, len(every)), replace=False)
        rows, stations = np.unravel_index(chosen, came.shape)
        columns = {"time": totals.index[rows], "station": stations, "mm": came[rows, stations]}
        parts.append(pd.DataFrame(columns).assign(weight=len(every) / max(len(chosen), 1)))
    return pd.concat(parts).sort_values("time", ignore_index=True)


def predicted(model, record, cases, variable, **asked):
    """The variable for these cases, from the same windows that `forecast` and `verify` cut."""
    request = make_request(record, variables=variable, **asked)
    batches = Cases(cases["time"].to_numpy("M8[ns]"), cases["station"].to_numpy()).batches(2000)
    each = [model.predict(cut_windows(record, some, model.needs), request)[variable] for some in batches]
    return np.concatenate(each, axis=1)


def next_hour(model, record, cases):
    """By threshold, each case's chance."""
    chances = predicted(model, record, cases, "total_probability", lead="1h", thresholds=THRESHOLDS)
    return dict(zip(THRESHOLDS, chances[..., 0], strict=True))


def resampled(cases, values):
    """The weighted sum of the values, and then that of each resample. Every call resamples alike."""
    weeks = pd.factorize(cases["time"].to_numpy().astype("M8[W]"))[0]
    sums = np.bincount(weeks, cases["weight"] * values)
    draws = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
    return np.r_[sums.sum(), sums[draws].sum(axis=1)]


def brier_skill(cases, chances, mm, frequency):
    came = reaches(cases["mm"].to_numpy(), mm)
    return 1 - resampled(cases, (chances - came) ** 2) / resampled(cases, (frequency - came) ** 2)


def with_interval(values, form="{:.3f}"):
    middle, lower, upper = map(form.format, (values[0], *np.nanpercentile(values[1:], [2.5, 97.5])))
    return f"{middle} ({lower} to {upper})"


def days_with(cases, chosen):
    return cases["time"][chosen].dt.floor("D").nunique()


def reliability(cases, chances, mm):
    """By band: the mean chance / how often it came true, with its interval, and the days that it rests on."""
    came, bands = reaches(cases["mm"].to_numpy(), mm), {}
    for low, high in BANDS:
        inside, label = (chances >= low) & (chances < high), f"{100 * low:.0f}-{min(100 * high, 100):.0f}%"
        bands[label] = ""
        if inside.any():
            count = resampled(cases, inside)
            said, observed = (
                resampled(cases, inside * own) / np.where(count, count, np.nan) for own in (chances, came)
            )
            form = "{:.2f}" if low else "{:.4f}"
            shown = with_interval(observed, form) if low else form.format(observed[0])
            bands[label] = f"{form.format(said[0])} / {shown}" + (
                f"; {days_with(cases, inside)} d" if low else ""
            )
    return bands
