"""Which figures a report shows, each as an image that lives inside the page."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from rainahead.formats.writers.contents import UNITS
from rainahead.report import diagrams, examples
from rainahead.report.diagrams import Colours
from rainahead.report.tables import title_of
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
_MARKER_SIGNS = "●■◆▲▼✚★✖"
_MOST_CSI_PANELS = 3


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


def lead_pictures(rows: pd.DataFrame, colours: Colours) -> Iterator[Picture]:
    """`rows` are one quantity's, at each lead."""
    if rows["lead"].nunique() < 2:
        return
    rows, unit = rows.fillna({"threshold": 0, "scale": 0}), UNITS[rows["quantity"].iloc[0]]
    thresholds = sorted(set(rows["threshold"]) - {0})
    shown = [("csi", threshold) for threshold in thresholds[:_MOST_CSI_PANELS]]
    shown += [("rmse", 0), ("correlation", 0), ("brier_skill", thresholds[0])]
    if (rows["score"] == "crps").any():
        shown += [("crps", 0), ("spread_error_ratio", 0), ("fss", thresholds[0])]
    for score, threshold in shown:
        own = rows[(rows["score"] == score) & (rows["threshold"] == threshold)]
        if own["value"].notna().any():
            scale = own["scale"].max()
            title = title_of(score, scale) + (f", at least {threshold:g} {unit}" if threshold else "")
            yield panel(title, diagrams.against_lead, own[own["scale"] == scale], colours)


def diagram_pictures(scores: pd.DataFrame, points: pd.DataFrame, colours: Colours) -> Iterator[Picture]:
    """Both tables hold one quantity's overall rows."""
    unit, thresholds = UNITS[scores["quantity"].iloc[0]], sorted(scores["threshold"].dropna().unique())
    signs = [f"{_MARKER_SIGNS[n % len(_MARKER_SIGNS)]} {limit:g}" for n, limit in enumerate(thresholds)]
    key, held = f"{'  '.join(signs)} {unit}.", points.dropna(subset="value")["score"]
    yield panel(
        "Performance diagram", diagrams.performance, scores, colours, caption=f"{key} Top right is best."
    )
    if (held == "reliability_observed").any():
        enough = f"{key} Bins with fewer than {diagrams.LEAST_IN_BIN} values are left out."
        yield panel("Reliability", diagrams.reliability, points, colours, caption=enough)
        yield panel("ROC", diagrams.roc, points, colours, caption=key)
    if (held == "rank_share").any():
        flat = "Flat is ideal. Ties among dry values are shared evenly, which flattens it."
        yield panel(
            "Rank histogram", diagrams.ranks, points[points["score"] == "rank_share"], colours, caption=flat
        )
    if (held == "power_ratio").any():
        own = points[points["score"].str.endswith("power_ratio")]
        dashes = " Dashed: members." if (held == "member_power_ratio").any() else ""
        caption = f"Below the band, a factor of 2, a forecast is blurred.{dashes}"
        yield panel("Power spectrum", diagrams.spectrum, own, colours, caption=caption)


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
