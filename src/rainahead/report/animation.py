"""A forecast or a record as a GIF."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from rainahead.formats.writers.contents import quantities_of
from rainahead.report.choices import Choices
from rainahead.report.layers import Layer, chosen_layers, is_forecast, overview
from rainahead.report.maps import SCALES, palette, redraw
from rainahead.report.own_files import FORECAST_MARK
from rainahead.report.pictures import heading, moment, now_of
from rainahead.report.scene import Map, Scene
from rainahead.report.sheets import Sheet, draw_sheet, wrapped
from rainahead.runtime.errors import RainaheadError

_FRAME_MS, _PAUSE_MS = 300, 1200
_OBSERVED_FRAMES = 24
_MOST_FRAMES = 1100
_MOST_PANELS = 6
_DPI = 90


def write_gif(data: xr.Dataset, past: xr.DataArray | None, choices: Choices, path: Path) -> Figure:
    """By default the best map, a chance and a member, from the past into the future. Gives the last frame."""
    if (
        is_forecast(data)
        and quantities_of(data)
        and all(own is None for own in (choices.draw, choices.threshold, choices.member))
    ):
        layers = overview(data, quantities_of(data)[0], past, most=1)
    else:
        layers = chosen_layers(data, choices, past)[:_MOST_PANELS]
    if any(layer.scale not in SCALES for layer in layers):
        raise RainaheadError("A .gif shows rain and its chances. Write other variables as .png.")
    held = min((layer.times for layer in layers), key=len)
    times = held if is_forecast(data) else held[-_OBSERVED_FRAMES:]
    times = times if choices.time is None else choices.times(held, now_of(data))
    if len(times) > _MOST_FRAMES:
        raise RainaheadError(
            f"A .gif holds {_MOST_FRAMES} frames, not {len(times):,}. Give fewer with --start."
        )
    scene = Scene.of(
        data, [layers[0].at(time) for time in times[:: -(-len(times) // 4)].union(times[-1:])], choices
    )
    rows = wrapped([Map(layer.at(times[0]), layer.scale, title=" \n ") for layer in layers], scene)
    lines = heading(data, times.max(), scene, "", choices)
    sheet = draw_sheet(rows, scene, lines, replace(choices, new_figure=Figure))
    colours = Image.new("P", (1, 1))
    colours.putpalette(palette().tobytes())
    first, *others = (
        frame.convert("RGB").quantize(palette=colours, dither=Image.Dither.NONE)
        for frame in _frames(sheet, data, layers, times, scene)
    )
    durations = [_PAUSE_MS if time in (now_of(data), times[-1]) else _FRAME_MS for time in times]
    options = {"loop": 0, "optimize": False, "comment": FORECAST_MARK.encode()}
    first.save(
        path,
        "GIF",
        save_all=True,
        append_images=others,
        duration=durations if others else _PAUSE_MS,
        **options,
    )
    return sheet.figure


def _frames(
    sheet: Sheet, data: xr.Dataset, layers: Sequence[Layer], times: pd.DatetimeIndex, scene: Scene
) -> Iterator[Image.Image]:
    """Everything but the rain and the titles is drawn once, on a clear foil that lies over each frame."""
    sheet.figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(sheet.figure)
    under = [sheet.figure.patch, *(axes.patch for axes in sheet.axes), *sheet.mappables]
    for artist in under:
        artist.set_visible(False)
    canvas.draw()
    size = canvas.get_width_height(physical=True)
    foil = Image.frombytes("RGBA", size, bytes(canvas.buffer_rgba()))
    for artist in under:
        artist.set_visible(True)
    for time in times:
        sheet.figure.draw_artist(sheet.figure.patch)
        for axes, layer, mappable in zip(sheet.axes, layers, sheet.mappables, strict=True):
            redraw(mappable, layer.at(time), scene.view)
            axes.title.set_text(f"{layer.label}\n{moment(data, layer, time, times.max(), scene.clock)}")
            axes.draw_artist(mappable)
            axes.draw_artist(axes.title)
        yield Image.alpha_composite(Image.frombytes("RGBA", size, bytes(canvas.buffer_rgba())), foil)
