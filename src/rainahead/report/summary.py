"""A forecast in words. What is not known is never called dry."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.forecast import Forecast
from rainahead.data.observations import kind_of, notes_of
from rainahead.data.points import Points, name_of_cell
from rainahead.formats.writers.contents import (
    UNITS,
    best_of,
    chances_of,
    headline,
    inputs_at,
    issue_time_of,
    quantities_of,
)
from rainahead.products.places import at_points
from rainahead.runtime.times import format_duration
from rainahead.scores.events import reaches

# The palest colour of the maps, in mm/h or mm.
WET = 0.1
MOST_STATIONS = 20
_NOUNS = {"rain": "rain", "total": "total", "peak": "peak rate"}
_PARTS = (
    ("north-west", "north", "north-east"),
    ("west", "middle", "east"),
    ("south-west", "south", "south-east"),
)


def summarise(forecast: Forecast, *, point: Points | None = None) -> str:
    """A few lines on a grid, on each `point` of it, or on each station; then the notes."""
    if point is not None:
        forecast = at_points(forecast, point)
    lines = [
        f"{headline(forecast)}.",
        *(_grid(forecast) if kind_of(forecast) == "grid" else _stations(forecast)),
        *(f"Note: {note}" for note in notes_of(forecast)),
    ]
    # A name from a file must not steer the terminal.
    return "\n".join("".join(sign if sign.isprintable() else " " for sign in line) for line in lines)


def wettest_first(forecast: Forecast, most: int) -> list[int]:
    """The numbers of the stations to show: all in their order, or the `most` wettest."""
    count = forecast.sizes["station"]
    if count <= most or not (quantities := quantities_of(forecast)):
        return list(range(min(count, most)))
    values = next(iter(chances_of(forecast, quantities[0]).values()), best_of(forecast, quantities[0]))
    assert values is not None
    return np.argsort(-values.fillna(-1).max("time").values, kind="stable")[:most].tolist()


def _grid(forecast: Forecast) -> Iterator[str]:
    for quantity in quantities_of(forecast):
        for lead in _key_leads(forecast):
            yield f"{_when(forecast, quantity, lead)}: {_map(forecast.isel(time=[lead]), quantity)}."


def _map(moment: Forecast, quantity: str) -> str:
    best, chances, unit = best_of(moment, quantity), chances_of(moment, quantity), UNITS[quantity]
    values = (next(iter(chances.values())) if best is None else best).values[0]
    known = int(np.count_nonzero(~np.isnan(values)))
    if not known:
        return "no forecast anywhere on the grid"
    parts = []
    if best is not None and (wet := int(np.count_nonzero(reaches(values, WET)))):
        row, column = map(int, np.unravel_index(np.nanargmax(values), values.shape))
        share = format_percent(wet / known, exact=True)
        parts.append(
            f"{_noun(best)} of {WET:g} {unit} or more on {share} of the forecast area, "
            f"up to {format_amount(values[row, column])} {unit} {_whereabouts(moment, row, column)}"
        )
    elif best is not None:
        parts.append(f"{_noun(best)} stays under {WET:g} {unit} in the forecast area")
    if chances:
        parts.append(f"highest chance of at least {_chances(chances, unit)}")
    if known < values.size:
        parts.append(f"no forecast for {format_percent(1 - known / values.size, exact=True)} of the grid")
    return "; ".join(parts)


def _whereabouts(grid: Forecast, row: int, column: int) -> str:
    if name := name_of_cell(grid, row, column, decimals=2):
        return f"near {name}"
    return f"in the {_PARTS[3 * row // grid.sizes['y']][3 * column // grid.sizes['x']]}"


def _stations(forecast: Forecast) -> Iterator[str]:
    shown = wettest_first(forecast, MOST_STATIONS)
    for number in shown:
        station = forecast.isel(station=number)
        inputs = inputs_at(station)
        yield f"{station['station'].values}{f' (inputs: {inputs})' if inputs else ''}:"
        for quantity in quantities_of(forecast):
            lines = _course(station) if quantity == "rain" else _outlook(station, quantity)
            yield from (f"  {line}." for line in lines)
    if (count := forecast.sizes["station"]) > len(shown):
        yield f"These are the {len(shown)} wettest of {count} stations. Write .csv or .json for all."


def _course(station: Forecast) -> Iterator[str]:
    """When it rains at one place."""
    best, chances = best_of(station, "rain"), chances_of(station, "rain")
    if best is not None:
        states = np.where(best.isnull(), "no forecast", np.where(reaches(best.values, WET), "rain", "dry"))
        # A stamp ends its interval, so a spell starts that much before its first stamp.
        times, interval = station.indexes["time"], pd.Timedelta(best.attrs.get("averaging_interval", 0))
        spells = []
        for state, spell_leads in groupby(range(len(states)), key=lambda lead: states[lead]):
            leads = list(spell_leads)
            start, end = times[leads[0]] - interval, times[leads[-1]]
            spell = f"{state} from {_clock(station, start)} to {_clock(station, end)}"
            if state == "rain":
                spell += f", up to {format_amount(best.values[leads].max())} mm/h"
            spells.append(spell)
        yield f"{'Most likely' if chances else 'Outlook'}: {'; '.join(spells)}"
    if chances:
        missing = int(next(iter(chances.values())).isnull().sum())
        gaps = f" (no forecast for {missing} of {station.sizes['time']} steps)" if missing else ""
        yield f"Highest chance in one step of at least {_chances(chances, 'mm/h')}{gaps}"


def _outlook(station: Forecast, quantity: str) -> Iterator[str]:
    for lead in _key_leads(station):
        moment, unit = station.isel(time=lead), UNITS[quantity]
        best, chances = best_of(moment, quantity), chances_of(moment, quantity)
        parts = []
        if best is not None and best.notnull():
            parts.append(f"{_noun(best)} {format_amount(float(best))} {unit}")
            if quantity in moment and (mean := moment.get(f"{quantity}_mean")) is not None and mean.notnull():
                parts[0] += f" (expected value {format_amount(float(mean))})"
        if any(chance.notnull() for chance in chances.values()):
            subject = "" if parts else f"a {_NOUNS[quantity]} of "
            parts.append(f"chance of {subject}at least {_chances(chances, unit)}")
        said = "; ".join(parts) or f"no forecast of the {_NOUNS[quantity]}"
        yield f"{_when(station, quantity, lead)}: {said}"


def _key_leads(forecast: Forecast) -> list[int]:
    count = forecast.sizes["time"]
    return list(range(count)) if count <= 3 else [count // 2 - 1, count - 1]


def _when(forecast: Forecast, quantity: str, lead: int) -> str:
    ahead = format_duration(forecast["forecast_period"].values[lead])
    clock = _clock(forecast, forecast.indexes["time"][lead])
    return f"{'At' if quantity == 'rain' else 'By'} {clock} (+{ahead})"


def _clock(forecast: Forecast, time: pd.Timestamp) -> str:
    return (
        f"{time:%H:%M}" if time - issue_time_of(forecast) < pd.Timedelta(days=1) else f"{time:%Y-%m-%d %H:%M}"
    )


def _noun(best: xr.DataArray) -> str:
    quantity, _, role = str(best.name).partition("_")
    return f"expected {_NOUNS[quantity]}" if role else _NOUNS[quantity]


def _chances(chances: dict[float, xr.DataArray], unit: str) -> str:
    highest = {limit: np.fmax.reduce(chance.values, axis=None) for limit, chance in chances.items()}
    return ", ".join(f"{limit:g} {unit}: {format_percent(chance)}" for limit, chance in highest.items())


def format_percent(share: float, *, exact: bool = False) -> str:
    """Rounding never makes a certainty, and no chance is printed as one."""
    if np.isnan(share):
        return "unknown"
    if exact and share == 1:
        return "100%"
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def format_amount(value: float) -> str:
    if 0 < value < WET / 2:
        return f"under {WET:g}"
    return f"{value:.0f}" if value >= 10 or value == 0 else f"{value:.1f}"
