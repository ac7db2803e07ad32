"""A gauge's amounts, rates or counter as the mean and the peak rate of each step."""

import numpy as np
import pandas as pd

from rainahead.formats.station.logs import Log
from rainahead.formats.station.pace import HOUR, MINUTE, spacings
from rainahead.formats.station.plausible import beyond_records, drop
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_duration


def rain_by_step(
    log: Log, ends: np.ndarray, groups: np.ndarray, step: int, interval: int | None, notes: list[str]
) -> dict[str, np.ndarray]:
    """`ends` and `groups` give each row's step, by its end and its number. A step logged in part is NaN.

    `interval` is the span of each amount where that is not the time between rows.
    """
    form, count = str(log.rain_form), groups[-1] + 1
    seen = ~np.isnan(log.values[form])
    if not seen.any():
        return {"rain": np.full(count, np.nan)}
    values, stations, times, pace = (
        log.values[form][seen],
        log.stations[seen],
        log.times[seen],
        log.rain_pace[seen],
    )
    ends, groups = ends[seen], groups[seen]
    if not pace.all():
        raise RainaheadError(
            f"{log.source}: one row does not tell the span of its rain. Give --interval, like 10min."
        )
    since = spacings(stations, times)
    spans = np.where((since > 0) & ((since <= 1.5 * pace) | (form == "rain_counter")), since, pace)
    amounts = _amounts(form, values, stations, spans, interval)
    amounts = drop("rain", amounts, beyond_records(amounts, spans / HOUR), notes)
    # Rain that fell over more than one step cannot be shared out between them.
    fits = ends - step - (times - spans) < np.minimum(pace, step)
    if too_slow := int((pace > step).sum()):
        notes.append(f"rain: {too_slow} values that cover more than one step became missing.")
    used = fits & (pace <= step) & ~np.isnan(amounts)
    covered = np.bincount(groups, np.where(used, spans, 0), count)
    slack = np.zeros(count)
    slack[groups] = np.clip(pace, 0.05 * step, 0.15 * step)
    whole = covered > step - slack
    totals = np.bincount(groups, np.where(used, amounts, 0), count)
    rain = np.where(whole, totals * HOUR / (np.maximum(covered, 1) if form == "rain_rate" else step), np.nan)
    if in_part := int((~whole & (covered > 0)).sum()):
        notes.append(f"rain: {in_part} steps that were logged only in part became missing.")
    if "rain_peak" in log.values:
        peaks = log.values["rain_peak"][seen]
    elif peak_interval(log, step):
        peaks = _rates(np.where(used, amounts, 0), spans, groups, times, by_minute=form != "rain_rate")
    else:
        return {"rain": rain}
    peak = np.full(count, np.nan)
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    peak[groups[starts]] = np.fmax.reduceat(peaks, starts)
    return {"rain": rain, "rain_peak": np.maximum(peak, rain)}


def peak_interval(log: Log, step: int) -> str | None:
    """What the peak rate is averaged over; None where the log shows no more than each step's mean."""
    if "rain_peak" in log.values:
        return log.attrs.get("averaging_interval", "as logged")
    pace = max(log.rain_paces, default=step)
    if log.rain_form != "rain_rate":
        pace = max(pace, MINUTE)
    return format_duration(pd.Timedelta(pace)) if pace < step else None


def _amounts(
    form: str, values: np.ndarray, stations: np.ndarray, spans: np.ndarray, interval: int | None
) -> np.ndarray:
    if form == "rain_counter":
        return _increments(values, stations)
    if form == "rain_rate":
        return values * (spans / HOUR)
    return values if interval is None else values * (spans / interval)


def _increments(counter: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """What a counter gained in each row, through resets and the wobble of a weighing gauge."""
    first = np.diff(stations, prepend=-1) != 0
    before = np.where(first, np.nan, np.roll(counter, 1))
    fell = before - counter > np.maximum(0.05, np.minimum(0.01 * before, 1))
    level = pd.Series(counter).groupby(np.cumsum(first | fell)).cummax().to_numpy()
    gained = np.where(first, np.nan, level - np.roll(level, 1))
    # After a reset it holds what fell since. A smaller fall, as when a bucket is half emptied, tells nothing.
    gained[fell] = np.where(counter <= 0.5 * before, counter, np.nan)[fell]
    # A counter that reads 0 for a while and then comes back to its level was never reset.
    lost = pd.Series(
        np.where(fell & (counter == 0), before, np.where(first | (counter > 0), 0, np.nan))
    ).ffill()
    level_lost = np.where(first, 0, np.roll(lost.to_numpy(), 1))
    is_back = (level_lost > 5) & (counter >= level_lost)
    return np.where(is_back, np.where(counter == level_lost, 0, np.nan), gained)


def _rates(
    amounts: np.ndarray, spans: np.ndarray, groups: np.ndarray, times: np.ndarray, *, by_minute: bool
) -> np.ndarray:
    """One tip of a bucket in five seconds is no rate of 144 mm/h, so amounts add up by the minute."""
    if not by_minute:
        return amounts * HOUR / spans
    minutes = (
        np.cumsum((np.diff((times - 1) // MINUTE, prepend=0) != 0) | (np.diff(groups, prepend=-1) != 0)) - 1
    )
    return (np.bincount(minutes, amounts) * HOUR / np.maximum(np.bincount(minutes, spans), MINUTE))[minutes]
