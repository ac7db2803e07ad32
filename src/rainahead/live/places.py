"""The rain at one cell or station, as numbers and as a sentence."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd
from pydantic import BaseModel

from rainahead.data.observations import Observations, step_of
from rainahead.data.points import name_of_cell
from rainahead.live.feed import View
from rainahead.live.messages import Wording, format_range
from rainahead.live.status import iso
from rainahead.products.members import chance_of, range_of
from rainahead.report.summary import WET
from rainahead.runtime.times import HOUR

_STATION_PAST = pd.Timedelta(hours=10)
_DRY = "Rain unlikely"
_LIKELY, _POSSIBLE = 0.5, 0.2


class Seen(BaseModel):
    """null is not seen."""

    time: str
    rain_mmh: float | None
    pwv_mm: float | None


class Ahead(BaseModel):
    """Low and high hold 80% of the members. At a station, `chance` is that of rain by then."""

    time: str
    rain_mmh: float | None
    rain_low_mmh: float | None
    rain_high_mmh: float | None
    chance: float | None
    total_mm: float | None
    total_low_mm: float | None
    total_high_mm: float | None


class Place(BaseModel):
    name: str
    issued: str
    step_minutes: float
    is_stale: bool
    sentence: str
    past: list[Seen]
    ahead: list[Ahead]


def place_in(view: View, where: dict[str, int], wording: Wording, *, is_stale: bool) -> Place:
    """`where` gives the positions along y and x, or along station."""
    forecast, step, is_grid = view.forecast, step_of(view.record), "y" in where
    quantity, hours = "rain" if is_grid else "total", step / HOUR
    times = forecast.indexes["time"]

    def here(*names: str) -> np.ndarray:
        held = [forecast.variables[name].isel(where).values for name in names if name in forecast]
        return held[0].astype(float) if held else np.full(len(times), np.nan)

    members = np.atleast_2d(here(f"{quantity}_members", quantity))
    totals = members.cumsum(axis=1) * hours if is_grid else members
    chance = np.where(np.isnan(members[0]), np.nan, chance_of(members, WET))
    expected = here(f"{quantity}_mean", quantity)
    rates = expected if is_grid else np.diff(expected, prepend=0) / hours
    rate_range = range_of(members) if is_grid else np.full((2, len(times)), np.nan)
    total_range = range_of(totals)
    columns = (rates, *rate_range, chance, np.cumsum(rates) * hours, *total_range)
    past = _past(view, where)
    is_observed = is_grid or any(seen.rain_mmh is not None for seen in past)
    is_blind = is_observed and all(seen.rain_mmh is None for seen in past[-2:])
    if is_stale:
        sentence = f"No forecast for now: the last data is of {wording.date_and_clock(view.issued)}."
    else:
        starts = times - step if is_grid else times
        sentence = _sentence(
            chance,
            chance_of(totals, WET),
            total_range,
            starts,
            times,
            lambda time: f"{wording.local(time):%H:%M}",
            is_grid,
        )
        if is_blind and sentence.startswith(_DRY):
            sentence = "The rain at this place is not seen now, so it cannot be called dry."
    return Place(
        name=_name(view.record, where),
        issued=iso(view.issued),
        step_minutes=hours * 60,
        is_stale=is_stale,
        sentence=sentence,
        past=past,
        ahead=[
            Ahead.model_validate(dict(zip(Ahead.model_fields, (iso(time), *map(_number, row)), strict=True)))
            for time, *row in zip(times, *columns, strict=True)
        ],
    )


def _name(record: Observations, where: dict[str, int]) -> str:
    if "station" in where:
        return str(record["station"].values[where["station"]])
    row, column = where["y"], where["x"]
    return name_of_cell(record, row, column, decimals=3) or f"Row {row}, column {column}"


def _sentence(
    chance: np.ndarray,
    chance_so_far: np.ndarray,
    total_range: np.ndarray,
    starts: pd.DatetimeIndex,
    ends: pd.DatetimeIndex,
    clock: Callable[[datetime], str],
    is_grid: bool,
) -> str:
    known = int(np.count_nonzero(~np.isnan(total_range[1])))
    if not known:
        return "No forecast here: the rain that would reach this place is not seen."
    end = clock(ends[known - 1])
    rest = "; no forecast after that" if known < len(ends) else ""
    # Showers can be unlikely at any one time, and yet possible in the hour.
    for word, is_wet in (
        ("likely", chance >= _LIKELY),
        ("possible", np.fmax(chance, chance_so_far) >= _POSSIBLE),
    ):
        if (wet := np.flatnonzero(is_wet[:known])).size:
            when = (
                "now" if is_grid and not wet[0] else f"{'from' if is_grid else 'by'} {clock(starts[wet[0]])}"
            )
            return f"Rain {word} {when}, {format_range(*total_range[:, known - 1])} mm by {end}{rest}."
    return f"{_DRY} until {end}{rest}."


def _past(view: View, where: dict[str, int]) -> list[Seen]:
    record, step = view.record, step_of(view.record)
    first = record.indexes["time"][0] if "y" in where else view.issued - max(_STATION_PAST, 10 * step)
    times = pd.date_range(end=view.issued, periods=(view.issued - first) // step + 1, freq=step)
    rows = record.indexes["time"].get_indexer(times)
    rain, pwv = (
        np.where(
            rows < 0, np.nan, record.variables[name].isel(where).values[rows] if name in record else np.nan
        )
        for name in ("rain", "pwv")
    )
    return [
        Seen(time=iso(time), rain_mmh=_number(rain[n]), pwv_mm=_number(pwv[n]))
        for n, time in enumerate(times)
    ]


def _number(value: float) -> float | None:
    return round(float(value), 3) if np.isfinite(value) else None
