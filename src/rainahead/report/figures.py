"""Which figures a report shows, each as an image that lives inside the page."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from rainahead.report import diagrams, examples
from rainahead.report.diagrams import Colours
from rainahead.report.score_panels import Panel
from rainahead.runtime.times import format_duration, format_instant

_INK = "#394452"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rainahead",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": diagrams.GUIDE,
    "axes.labelcolor": _INK,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9edf2",
    "xtick.color": _INK,
    "ytick.color": _INK,
}


@dataclass(frozen=True)
class Picture:
    title: str
    image: str
    caption: str = ""
    is_wide: bool = False


def panel(
    title: str, draw: Callable[..., None], *data: Any, caption: str = "", is_wide: bool = False
) -> Picture:
    """One pair of axes. Fixed margins spare matplotlib from drawing everything twice."""
    with rc_context(STYLE):
        figure = Figure(figsize=(11 if is_wide else 3.6, 2.9))
        left = 0.62 / figure.get_figwidth()
        draw(figure.add_axes((left, 0.16, 0.97 - left, 0.81)), *data)
        return Picture(title, _as_image(figure, "svg"), caption, is_wide)


def score_pictures(panels: Iterable[Panel], colours: Colours) -> list[Picture]:
    return [panel(own.title, own.draw, own.rows, colours, caption=own.caption) for own in panels]


def example_pictures(example: xr.Dataset, colours: Colours) -> Iterator[Picture]:
    if "x" in example.dims:
        title = f"The case with the most rain, issued {format_instant(pd.Timestamp(example['time'].values))}"
        yield Picture(title, _as_image(examples.maps_side_by_side(example), "png"), is_wide=True)
        return
    what = f"{example.attrs['quantity']} at +{format_duration(pd.Timedelta(example['lead'].values[()]))}"
    if "place" in example.dims:
        issued = format_instant(pd.Timestamp(example["time"].values))
        cases = f"Each place in the case with the most rain, issued {issued}."
    else:
        title = f"{example['station'].item()}: {what}, around the case with the most rain"
        key = "Grey: observed. Lines: best values."
        yield panel(title, examples.series, example, colours, caption=key, is_wide=True)
        cases = f"{example.sizes['time']:,} cases at {example['station'].item()}."
    for model in example["model"].values.tolist():
        yield panel(f"{model}: {what}", examples.scatter, example, model, colours[model], caption=cases)


def _as_image(figure: Figure, kind: str) -> str:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=120, metadata={"Date": None} if kind == "svg" else None)
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{base64.b64encode(content.getvalue()).decode()}"
