"""The forecast of stations or of a point as a chart."""

import numpy as np
import xarray as xr
from matplotlib import colormaps, dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rainahead.data.forecast import Forecast
from rainahead.formats.writers.contents import (
    UNITS,
    best_of,
    chances_of,
    headline,
    issue_time_of,
    quantities_of,
)
from rainahead.report.maps import NOT_SEEN
from rainahead.report.summary import wettest_first

MOST_STATIONS = 6
_BEST, _PAST = "#173f94", "#555555"
_TITLES = {
    "rain": "Rain rate",
    "total": "Total since the issue time",
    "peak": "Peak rate since the issue time",
    "amount": "Amount in each interval",
}


def chart(forecast: Forecast, past: xr.DataArray | None = None) -> Figure:
    """For each station, a row of amounts and a row of chances, with a column for each quantity."""
    quantities = quantities_of(forecast)
    shown, count = wettest_first(forecast, MOST_STATIONS), forecast.sizes["station"]
    rows = 1 + any(chances_of(forecast, quantity) for quantity in quantities)
    has_own_past = past is not None and "rain" not in quantities
    columns = len(quantities) + has_own_past
    size = (max(4.6 * columns, 8), len(shown) * (2.5 * rows + 0.5) + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    selection = f": the {len(shown)} wettest of {count} stations" if count > len(shown) else ""
    figure.suptitle(headline(forecast) + selection, parse_math=False)
    for number, part in zip(shown, figure.subfigures(len(shown), squeeze=False).ravel(), strict=True):
        station = forecast.isel(station=number)
        before = None if past is None else past.isel(station=number)
        part.suptitle(str(station["station"].values), parse_math=False, fontweight="bold")
        grid = part.subplots(rows, columns, squeeze=False, sharex="col")
        if has_own_past and before is not None:
            for axes in grid[:, 0]:
                axes.remove()
            axes = part.add_subplot(grid[0, 1].get_gridspec()[:, 0])
            _draw_past(axes, before)
            _finish(axes, "Observed rain rate", "mm/h")
        for quantity, panels in zip(quantities, grid.T[has_own_past:], strict=True):
            if quantity == "rain" and before is not None:
                _draw_past(panels[0], before)
            _draw_amounts(panels[0], station, quantity)
            if rows > 1:
                _draw_chances(panels[1], station, quantity)
    return figure


def _draw_past(axes: Axes, rain: xr.DataArray) -> None:
    times = rain["time"].values
    if len(times) > 1:  # an absent stamp is not seen either
        step = np.diff(times).min()
        rain = rain.reindex(time=np.arange(times[0], times[-1] + step, step))
        _shade_unknown(axes, rain, rain["time"].values[0] - step)
    axes.plot(rain["time"], rain, ".-", color=_PAST, label="observed", clip_on=False)


def _draw_amounts(axes: Axes, station: Forecast, quantity: str) -> None:
    times, issued = station["time"].values, issue_time_of(station).to_datetime64()
    if (members := station.get(f"{quantity}_members")) is not None:
        lines = axes.plot(times, members.values[:50].T, color="#9ccfee", linewidth=0.8)
        lines[0].set_label("members")
    if (best := best_of(station, quantity)) is not None:
        label = "best value" if best.name == quantity else "expected value"
        axes.plot(times, best, "o-", color=_BEST, markersize=4, label=label, clip_on=False)
        _shade_unknown(axes, best, issued)
    if quantity in station and f"{quantity}_mean" in station:
        axes.plot(
            times, station[f"{quantity}_mean"], ".--", color="#f3861b", label="expected value", clip_on=False
        )
    axes.axvline(dates.date2num(issued), color=_PAST, linewidth=0.8, linestyle=":")
    _finish(axes, _TITLES[quantity], UNITS[quantity])


def _draw_chances(axes: Axes, station: Forecast, quantity: str) -> None:
    if not (chances := chances_of(station, quantity)):
        axes.set_axis_off()
        return
    colours = colormaps["viridis_r"](np.linspace(0.15, 1, len(chances)))
    sizes = np.linspace(4 + min(1.5 * (len(chances) - 1), 7), 4, len(chances))  # equal chances stay visible
    for (limit, chance), colour, size in zip(chances.items(), colours, sizes, strict=True):
        label = f"{limit:g} {UNITS[quantity]}"
        axes.plot(station["time"], chance, "o-", color=colour, markersize=size, label=label, clip_on=False)
    _shade_unknown(axes, chances[min(chances)], issue_time_of(station).to_datetime64())
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    _finish(axes, "Chance of at least", "", top=1)


def _shade_unknown(axes: Axes, values: xr.DataArray, start: np.datetime64) -> None:
    edges = dates.date2num(np.r_[start, values["time"].values])
    axes.update_datalim([(edges[0], 0), (edges[-1], 0)])
    for number in np.flatnonzero(values.isnull().values):
        axes.axvspan(edges[number], edges[number + 1], color=NOT_SEEN, linewidth=0, label="unknown")


def _finish(axes: Axes, title: str, unit: str, *, top: float | None = None) -> None:
    # At least 1 mm or mm/h high, so that drizzle does not look like a downpour.
    axes.set(ylabel=unit, ylim=(0, top or max(1.0, 1.15 * axes.dataLim.y1)))
    axes.set_title(title, fontsize="medium")
    axes.xaxis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(dates.DateFormatter("%H:%M"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    handles, labels = axes.get_legend_handles_labels()
    if named := dict(zip(labels, handles, strict=True)):
        axes.legend(named.values(), named, fontsize="small", frameon=False, ncols=1 + len(named) // 4)
