"""Forecasts beside what came true: maps on a grid, series and scatter at a station."""

import numpy as np
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rainahead.formats.writers.contents import UNITS
from rainahead.report.diagrams import GUIDE, Colours
from rainahead.report.maps import add_scale, draw_rain, height_over_width
from rainahead.runtime.times import format_duration

_STEPS_IN_SERIES = 100
_WIDTH, _LEFT, _TOP, _RIGHT = 11.0, 0.35, 0.3, 1.1


def maps_side_by_side(example: xr.Dataset) -> Figure:
    """A row for each lead: what was observed, then each model's best map."""
    quantity, observed = example.attrs["quantity"], example["observed"]
    columns = [("observed", observed), *((str(own["model"].item()), own) for own in example["best"])]
    shape = float(np.clip(height_over_width(observed[0]), 0.3, 1.6))
    height = max((_WIDTH - _LEFT - _RIGHT) / len(columns) * shape * len(observed) + _TOP, 2.8)
    figure = Figure(figsize=(_WIDTH, height))
    margins = {"left": _LEFT / _WIDTH, "right": 1 - _RIGHT / _WIDTH, "top": 1 - _TOP / height, "bottom": 0.01}
    grid = figure.subplots(
        len(observed), len(columns), squeeze=False, gridspec_kw=margins | {"wspace": 0.03, "hspace": 0.03}
    )
    for panels, (title, fields) in zip(grid.T, columns, strict=True):
        panels[0].set_title(title, fontsize=11, parse_math=False)
        for axes, field in zip(panels, fields, strict=True):
            drawn = draw_rain(axes, field, quantity=quantity)
    for axes, lead in zip(grid[:, 0], example["lead"].values, strict=True):
        axes.set_ylabel(f"+{format_duration(lead)}", fontsize=11)
    share = min(0.9, 3.2 / height)
    add_scale(
        drawn, [], quantity=quantity, cax=figure.add_axes((1 - 0.95 / _WIDTH, (1 - share) / 2, 0.016, share))
    )
    return figure


def series(axes: Axes, example: xr.Dataset, colours: Colours) -> None:
    """The days around the most rain, by issue time."""
    wettest = int(example["observed"].fillna(0).values.argmax())
    start = max(wettest - _STEPS_IN_SERIES // 2, 0)
    shown = example.isel(time=slice(start, start + _STEPS_IN_SERIES))
    if len(times := shown["time"].values) > 1:  # so that no line runs across a gap
        step = np.diff(times).min()
        reach = step * _STEPS_IN_SERIES
        middle = example["time"].values[wettest]
        times = times[abs(times - middle) <= reach]
        shown = shown.reindex(time=np.arange(times[0], times[-1] + step, step))
    times = shown["time"].values
    axes.fill_between(times, shown["observed"].values, color=GUIDE, alpha=0.45, linewidth=0, step="mid")
    for own in shown["best"][::-1]:
        axes.plot(times, own.values, color=colours[own["model"].item()], linewidth=1.2, drawstyle="steps-mid")
    locator = dates.AutoDateLocator()
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    axes.set(ylabel=UNITS[example.attrs["quantity"]], xlabel="issue time, UTC", ylim=(0, None))
    axes.margins(x=0)


def scatter(axes: Axes, example: xr.Dataset, model: str, colour: str) -> None:
    """Expected against observed. The axes are square roots, or drizzle would fill one corner."""
    observed, expected = example["observed"].values, np.fmax(example["mean"].sel(model=model).values, 0)
    top = np.sqrt(max(np.nanmax(observed, initial=1), np.nanmax(example["mean"].values, initial=1))) * 1.04
    # Dry cases lie on top of each other by the thousand.
    points = np.unique(np.sqrt(np.stack([observed, expected])[:, observed >= 0]).round(2), axis=1)
    axes.plot([0, top], [0, top], color=GUIDE, linewidth=0.8)
    axes.plot(*points, "o", color=colour, markersize=3, alpha=0.45, markeredgewidth=0, clip_on=False)
    ticks = [tick for tick in (0, 0.1, 0.5, 1, 2, 5, 10, 20, 50, 100, 200) if not 0 < tick < top**2 / 60]
    for set_ticks in (axes.set_xticks, axes.set_yticks):
        set_ticks(np.sqrt(ticks), [f"{tick:g}" for tick in ticks])
    unit = UNITS[example.attrs["quantity"]]
    axes.set(xlim=(0, top), ylim=(0, top), xlabel=f"observed, {unit}", ylabel=f"expected, {unit}")
