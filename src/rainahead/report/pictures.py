"""A forecast as a sheet of maps or as an animation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from rainahead.data.forecast import Forecast
from rainahead.data.geometry import to_axes
from rainahead.data.observations import Observations, kind_of
from rainahead.data.points import Points, points_on
from rainahead.formats.writers.contents import (
    PAST_FRAMES,
    UNITS,
    best_of,
    chances_of,
    headline,
    issue_time_of,
    quantities_of,
)
from rainahead.products.places import at_points
from rainahead.report.charts import chart
from rainahead.report.maps import add_scale, draw_rain, height_over_width, palette, redraw
from rainahead.report.own_files import DPI, FORECAST_MARK
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_duration, format_instant
from rainahead.scores.events import reaches

_COLUMNS = 4
_FRAME_MS, _PAUSE_MS = 300, 1200
_NAMES = {"rain": "rain", "total": "total since issue", "peak": "peak rate since issue", "amount": "amount"}


@dataclass(frozen=True)
class _Series:
    """Maps along time, with what was observed before them if that can be drawn on the same scale."""

    label: str
    scale: str
    maps: xr.DataArray
    past: xr.DataArray | None


def write_png(
    forecast: Forecast, path: Path, *, observations: Observations | None = None, point: Points | None = None
) -> None:
    past = _past_rain(forecast, observations)
    if point is not None:
        figure = chart(
            at_points(forecast, point), None if past is None else at_points(past.to_dataset(), point)["rain"]
        )
    else:
        figure = sheet(forecast, past) if kind_of(forecast) == "grid" else chart(forecast, past)
    figure.savefig(path, format="png", dpi=DPI, metadata={"Comment": FORECAST_MARK})


def sheet(forecast: Forecast, past: xr.DataArray | None = None) -> Figure:
    """A row of leads for the best map, for the lowest and highest threshold, and for two members."""
    rows = [row for quantity in quantities_of(forecast) for row in _series(forecast, quantity, past, most=2)]
    has_past = past is not None and any(row.past is not None for row in rows)
    count = forecast.sizes["time"]
    leads = np.unique(np.ceil(np.linspace(0, count, _COLUMNS - has_past + 1)[1:]).astype(int) - 1)
    width, height = _panel_inches(rows[0].maps, 3.0 if len(rows) > 1 else 3.6)
    columns = len(leads) + has_past
    size = (max(columns * width + 1.5, 6.5), len(rows) * (height + 0.1) + 0.7)
    figure = Figure(figsize=size, layout="compressed")
    figure.suptitle(headline(forecast), parse_math=False)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for row, panels in zip(rows, grid, strict=True):
        fields = [row.maps.isel(time=lead) for lead in leads]
        if has_past and row.past is None:
            panels[0].set_axis_off()
        elif row.past is not None:
            fields.insert(0, row.past.isel(time=-1))
        used = panels[-len(fields) :]
        for axes, field in zip(used, fields, strict=True):
            mappable = draw_rain(axes, field, quantity=row.scale)
            if row is rows[0]:
                axes.set_title(_moment(forecast, field), fontsize="medium")
        used[0].set_ylabel(row.label)
        add_scale(mappable, list(panels), quantity=row.scale, pad=0.01, aspect=16)
    return figure


def write_gif(
    forecast: Forecast, path: Path, *, observations: Observations | None = None, point: Points | None = None
) -> None:
    """The best map, a probability and a member side by side, from the past into the future."""
    panels = list(_series(forecast, quantities_of(forecast)[0], _past_rain(forecast, observations), most=1))
    marked = (
        None if point is None else to_axes(forecast, *zip(*points_on(forecast, point).values(), strict=True))
    )
    colours = Image.new("P", (1, 1))
    colours.putpalette(palette().tobytes())
    frames = [_in_palette(frame, colours) for frame in _frames(forecast, panels, marked)]
    durations = [_FRAME_MS] * len(frames)
    durations[-1] = durations[len(frames) - forecast.sizes["time"] - 1] = _PAUSE_MS
    frames[0].save(
        path,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=durations,
        loop=0,
        optimize=False,
        comment=FORECAST_MARK.encode(),
    )


def _in_palette(frame: np.ndarray, colours: Image.Image) -> Image.Image:
    return Image.fromarray(frame).convert("RGB").quantize(palette=colours, dither=Image.Dither.NONE)


def _frames(
    forecast: Forecast, panels: list[_Series], marked: tuple[np.ndarray, np.ndarray] | None
) -> Iterator[np.ndarray]:
    width, height = _panel_inches(panels[0].maps, 6.0 if len(panels) == 1 else 4.2)
    figure = Figure(figsize=(max(len(panels) * (width + 0.1), 6.5), height + 1.6), layout="compressed")
    canvas = FigureCanvasAgg(figure)
    figure.suptitle(headline(forecast), parse_math=False)
    all_axes: list[Axes] = list(figure.subplots(1, len(panels), squeeze=False)[0])
    mappables = []
    for axes, panel in zip(all_axes, panels, strict=True):
        mappables.append(draw_rain(axes, panel.maps.isel(time=0), quantity=panel.scale))
        add_scale(mappables[-1], axes, quantity=panel.scale, location="bottom", pad=0.02, aspect=28)
        axes.set_title("two\nlines", fontsize="medium", alpha=0)
        if marked:
            axes.plot(*marked, "o", markersize=9, markerfacecolor="none", color="black", markeredgewidth=1.5)
    # Everything but the maps and their titles is drawn once.
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    earlier = 0 if panels[0].past is None else panels[0].past.sizes["time"]
    for number in range(-earlier, forecast.sizes["time"]):
        canvas.restore_region(background)
        for axes, panel, mappable in zip(all_axes, panels, mappables, strict=True):
            field = (panel.past if number < 0 and panel.past is not None else panel.maps).isel(time=number)
            redraw(mappable, field)
            axes.title.set(text=f"{panel.label}\n{_moment(forecast, field)}", alpha=1)
            for artist in (mappable, *axes.lines, *axes.spines.values(), axes.title):
                axes.draw_artist(artist)
        yield np.asarray(canvas.buffer_rgba())


def _series(forecast: Forecast, quantity: str, past: xr.DataArray | None, *, most: int) -> Iterator[_Series]:
    """The best map, then at `most` so many probabilities and members."""
    past = past if quantity == "rain" else None
    if (best := best_of(forecast, quantity)) is not None:
        yield _Series(("" if best.name == quantity else "expected ") + _NAMES[quantity], quantity, best, past)
    chances = chances_of(forecast, quantity)
    for limit in sorted({min(chances), max(chances)} if chances else ())[:most]:
        came_true = (
            None if past is None else past.copy(data=reaches(past.values, limit)).where(past.notnull())
        )
        label = f"chance of {quantity} ≥ {limit:g} {UNITS[quantity]}"
        yield _Series(label, "probability", chances[limit], came_true)
    if (members := forecast.get(f"{quantity}_members")) is not None:
        for number, member in enumerate(members[:most]):
            yield _Series(f"{quantity}, member {number + 1} of {len(members)}", quantity, member, past)


def _past_rain(forecast: Forecast, observations: Observations | None) -> xr.DataArray | None:
    if observations is None:
        return None
    place = ("y", "x") if kind_of(forecast) == "grid" else ("station",)
    if not isinstance(observations, xr.Dataset) or not all(
        axis in observations.dims and np.array_equal(observations[axis], forecast[axis]) for axis in place
    ):
        raise RainaheadError(
            "observations must be what `rainahead.read` gives, for the forecast's own place."
        )
    if "rain" not in observations:
        return None
    issued = issue_time_of(forecast)
    rain = observations["rain"].sel(time=slice(None, issued))
    if kind_of(forecast) == "grid":
        rain = rain.isel(time=slice(-PAST_FRAMES, None))
    else:
        rain = rain.sel(time=slice(issued - 3 * forecast["forecast_period"].values[-1], None))
    return rain.compute() if rain.sizes["time"] else None


def _moment(forecast: Forecast, field: xr.DataArray) -> str:
    time = pd.Timestamp(field["time"].values)
    ahead = time - issue_time_of(forecast)
    clock = f"{time:%H:%M} UTC" if abs(ahead) < pd.Timedelta(days=1) else format_instant(time)
    return f"{clock}, +{format_duration(ahead)}" if ahead > pd.Timedelta(0) else f"{clock}, observed"


def _panel_inches(maps: xr.DataArray, side: float) -> tuple[float, float]:
    """Width and height of about the same area for any shape, with room for the labels."""
    stretch = np.sqrt(np.clip(height_over_width(maps), 0.4, 2.0))
    return float(side / stretch), float(side * stretch)
