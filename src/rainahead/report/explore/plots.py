"""The pictures of an exploration. Fixed margins, in inches, spare matplotlib a second drawing."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from rainahead.data.observations import Observations
from rainahead.data.windows import GAUGE
from rainahead.report.explore.exploration import Exploration
from rainahead.report.explore.forest import Forest
from rainahead.report.maps import NOT_SEEN, add_scale, draw_rain, height_over_width
from rainahead.runtime.times import format_instant

_WIDTH = 11.0
_BLUE, _ORANGE = "#0072b2", "#e69f00"
_MOST_SERIES, _SERIES_POINTS, _MOST_MAPS, _MOST_LABEL = 6, 1200, 8, 22


def sample_maps(exploration: Exploration, record: Observations) -> Figure:
    """Rain at three wet moments, and the other variables at the wettest."""
    sample, names = exploration.sample, [str(name) for name in record.data_vars]
    wetness = sample.now["rain" if "rain" in names else names[0]].groupby(sample.times).mean().fillna(0)
    thirds = [wetness.iloc[part] for part in np.array_split(range(len(wetness)), min(3, len(wetness)))]
    shown = [("rain", third.idxmax()) for third in thirds if "rain" in names]
    shown += [(name, wetness.idxmax()) for name in names if name != "rain"][:_MOST_MAPS]
    shape = height_over_width(record[names[0]].isel(time=0))
    figure, panels = _sheet(
        len(shown),
        3,
        float(np.clip(2.7 * shape, 1.3, 3.6)) + 0.5,
        left=0.15,
        right=0.55,
        bottom=0.15,
        between=0.6,
    )
    for axes, (name, time) in zip(panels, shown, strict=True):
        field = record[name].sel(time=time).load()
        if name == "rain":
            add_scale(draw_rain(axes, field), axes, shrink=0.85)
        else:
            image = axes.imshow(field.values, aspect=shape * field.shape[1] / field.shape[0], cmap="viridis")
            figure.colorbar(image, ax=axes, shrink=0.85, label=_plain(field.attrs.get("units", "")))
            axes.set(xticks=[], yticks=[], facecolor=NOT_SEEN)
        axes.set_title(f"{_label(name)}, {format_instant(time)}", fontsize=9)
        axes.spines[:].set_visible(True)
    return figure


def series(exploration: Exploration, record: Observations) -> Figure:
    """The first station over the whole record: the range of each short span."""
    table = record.isel(station=0).reset_coords(drop=True).to_pandas()
    names = sorted(table.columns, key=lambda name: name not in ("rain", "pwv"))[:_MOST_SERIES]
    span = max(
        (table.index[-1] - table.index[0]) / _SERIES_POINTS, pd.Timedelta(record.attrs.get("step", "1s"))
    )
    spans = table[names].resample(span.ceil("s"))
    low, high = spans.min(), spans.max()
    figure, panels = _sheet(len(names), 1, 1.35, left=0.75, above=0.5)
    for axes, name in zip(panels, names, strict=True):
        floor = 0 if name in GAUGE else low[name]
        axes.fill_between(low.index, floor, high[name], color=_BLUE, linewidth=0.6)
        axes.set_title(_with_units(exploration, name), loc="left", fontsize=9, pad=2)
        axes.set_xlim(table.index[0] - span, table.index[-1] + span)
        axes.xaxis.set_major_formatter(
            ConciseDateFormatter(AutoDateLocator(), show_offset=axes is panels[-1])
        )
    return figure


def distributions(exploration: Exploration) -> Figure:
    now = exploration.sample.now
    figure, panels = _sheet(
        2 * now.shape[1], 6 if now.shape[1] > 2 else 4, 1.5, left=0.15, between=0.3, above=0.62
    )
    for number, name in enumerate(now):
        tables = ((now, _with_units(exploration, name), _BLUE), (exploration.scaled, "scaled", _ORANGE))
        for axes, (table, title, colour) in zip(panels[2 * number :], tables, strict=False):
            counts, edges = np.histogram(table[name].dropna(), 40)
            axes.stairs(np.log1p(counts) if name in GAUGE else counts, edges, fill=True, color=colour)
            axes.set_title(title, fontsize=9, pad=3)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.yaxis.set_major_locator(NullLocator())
            axes.spines["left"].set_visible(False)
    return figure


def correlation_matrix(exploration: Exploration) -> Figure:
    figure, (axes,) = _sheet(1, 1, 1.6 + 0.3 * len(exploration.correlation), left=1.6, right=0.6, bottom=1.2)
    _heat(axes, exploration.correlation, cmap="RdBu_r", low=-1, high=1, digits=2)
    axes.set_xticklabels(axes.get_xticklabels(), rotation=40, ha="right")
    return figure


def dependence(rows: pd.DataFrame) -> Figure:
    names = rows.groupby("variable")["mutual_information"].max().sort_values(ascending=False).index
    figure, panels = _sheet(2, 2, 0.9 + 0.28 * len(names), left=1.6, between=1.7)
    for axes, score in zip(panels, ("correlation", "mutual_information"), strict=True):
        table = rows.pivot(index="variable", columns="lag", values=score).reindex(
            index=names, columns=rows["lag"].unique()
        )
        if score == "correlation":
            _heat(axes, table, cmap="RdBu_r", low=-1, high=1, digits=2)
        else:
            _heat(axes, table, cmap="Blues", low=0, high=np.nanmax(table.to_numpy(), initial=0.01), digits=3)
        axes.set(
            title="Correlation" if score == "correlation" else "Mutual information (nats)",
            xlabel="time before the rain",
        )
    return figure


def importances(forest: Forest) -> Figure:
    table = forest.importances[::-1]
    figure, panels = _sheet(2, 2, 1.0 + 0.24 * len(table), left=1.6, between=1.7)
    titles = {"impurity": "Share of the fit, in training", "test_mse_rise": "Rise in test MSE when shuffled"}
    for axes, (column, title), colour in zip(panels, titles.items(), (_BLUE, _ORANGE), strict=True):
        axes.barh(
            range(len(table)), table[column], color=colour, tick_label=list(map(_label, table["variable"]))
        )
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    return figure


def partial_dependence(exploration: Exploration, forest: Forest) -> Figure:
    curves = forest.partial_dependence.groupby("variable", sort=False)
    figure, panels = _sheet(len(curves), 3, 2.2, above=0.6, between=0.75)
    for axes, (name, curve) in zip(panels, curves, strict=True):
        axes.plot(curve["value"], curve["rain"], color=_BLUE)
        axes.set(xlabel=_with_units(exploration, str(name)), ylabel="rain (mm/h)")
        axes.set_ylim(0, 1.08 * forest.partial_dependence["rain"].max() or 1)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def hexbin(forest: Forest) -> Figure:
    figure, panels = _sheet(2, 2, 4.3, between=0.8, right=0.4)
    top = 1.03 * forest.estimates[["observed", "estimated"]].to_numpy().max()
    for axes, part in zip(panels, ("train", "test"), strict=True):
        rows = forest.estimates[forest.estimates["part"] == part]
        cells = axes.hexbin(
            rows["observed"],
            rows["estimated"],
            gridsize=32,
            extent=(0, top, 0, top),
            mincnt=1,
            norm=LogNorm(1, max(len(rows), 10)),
        )
        axes.plot([0, top], [0, top], color="#6b7280", linewidth=0.8)
        axes.set(
            title=f"{part.capitalize()}ing part".replace("Testing", "Test"),
            xlabel="observed (mm/h)",
            ylabel="estimated (mm/h)",
        )
        figure.colorbar(cells, ax=axes, label="values")
    return figure


def depth_sweep(forest: Forest) -> Figure:
    figure, panels = _sheet(3, 3, 2.7, between=0.8)
    for axes, (score, title) in zip(
        panels, {"r2": "R²", "mae": "MAE (mm/h)", "mse": "MSE (mm²/h²)"}.items(), strict=True
    ):
        for part, colour in (("train", _BLUE), ("test", _ORANGE)):
            rows = forest.depths[forest.depths["part"] == part]
            axes.plot(rows["depth"], rows[score], "o-", color=colour, label=part, markersize=4)
        axes.set(title=title, xlabel="depth")
    panels[0].legend(frameon=False)
    return figure


def _sheet(
    count: int,
    columns: int,
    row_height: float,
    *,
    left: float = 0.7,
    right: float = 0.2,
    bottom: float = 0.5,
    between: float = 0.6,
    above: float = 0.5,
) -> tuple[Figure, list[Any]]:
    rows, top = -(-count // columns), 0.32
    width = (_WIDTH - left - right - between * (columns - 1)) / columns
    height = rows * row_height
    panel_height = (height - top - bottom - above * (rows - 1)) / rows
    figure = Figure(figsize=(_WIDTH, height))
    corners = [
        (left + n % columns * (width + between), top + n // columns * (panel_height + above))
        for n in range(count)
    ]
    boxes = [
        (x / _WIDTH, 1 - (y + panel_height) / height, width / _WIDTH, panel_height / height)
        for x, y in corners
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def _heat(axes: Any, table: pd.DataFrame, *, cmap: str, low: float, high: float, digits: int) -> None:
    axes.imshow(table.to_numpy(float), cmap=cmap, vmin=low, vmax=high, aspect="auto")
    axes.set_xticks(range(table.shape[1]), map(_label, table.columns))
    axes.set_yticks(range(table.shape[0]), map(_label, table.index))
    axes.grid(False)
    if table.shape[1] > 14:  # no room for numbers
        axes.figure.colorbar(axes.images[0], ax=axes, fraction=0.03, pad=0.01)
        return
    for (row, column), value in np.ndenumerate(table.to_numpy(float)):
        if np.isfinite(value):
            colour = "white" if abs(value) > 0.6 * high else "black"
            axes.text(column, row, f"{value:z.{digits}f}", ha="center", va="center", color=colour, fontsize=8)


def _with_units(exploration: Exploration, name: str) -> str:
    units = exploration.summary.set_index("variable")["units"].get(name)
    return _label(name) + (f" ({_plain(units[:12])})" if units else "")


def _label(name: object) -> str:
    return _plain(text if len(text := str(name)) <= _MOST_LABEL else f"{text[: _MOST_LABEL - 1]}…")


def _plain(text: object) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return str(text).replace("$", r"\$")
