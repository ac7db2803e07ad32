"""Storm tracks on a map, and in words."""

from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely

from rainahead.data.points import format_point
from rainahead.products.tracks.shapes import cones_of, living_cells, paths_of
from rainahead.runtime.times import format_instant

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_INK, _CONE, _PLACE = "#111111", "#6b2f9a", "#00753a"
_MOST_NAMED = 12
_MOST_ARRIVALS = 30
_MARK_MINUTES = 15
_SIGNS = {"growing": " ▲", "decaying": " ▼"}
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
_STILL_KMH = 3


def draw_tracks(axes: "Axes", table: pd.DataFrame, zone: tzinfo = UTC) -> list["Artist"]:
    """Draw what `track` gave on a map in the grid's own coordinates, and leave the map's limits as they are.

    Each living cell in view gets its outline, past and path, and the strongest also a cone and a label.
    Arrivals are in the time of `zone`. Gives the handles for a legend.
    """
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.patheffects import withStroke

    halo: Any = [withStroke(linewidth=2.4, foreground="white")]
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    view, living, cones = shapely.box(left, bottom, right, top), living_cells(table), cones_of(table)
    is_in_view = shapely.intersects(living["geometry"], view) | living["cell"].isin(
        cones.index[shapely.intersects(cones, view)]
    )
    living = living[is_in_view]
    if living.empty:
        return []
    arrivals = (
        table[table["kind"] == "arrival"].sort_values(["distance_km", "lead_min"]).drop_duplicates("place")
    )
    named = living[living["cell"].isin([*living["cell"][:_MOST_NAMED], *arrivals["cell"][:_MOST_NAMED]])]
    shade: dict[str, Any] = {"facecolor": (_CONE, 0.1), "edgecolor": (_CONE, 0.7), "linewidth": 0.6}
    # One shade for all cones, as layers of it would change the colours of the rain.
    shaded = shapely.get_parts(shapely.union_all(cones[cones.index.isin(named["cell"])].to_numpy()))
    rings = _lines(shapely.get_exterior_ring(shaded))
    axes.add_collection(PolyCollection(rings, zorder=3, facecolor=shade["facecolor"]), autolim=False)
    styles: list[tuple[Any, dict[str, Any]]] = [
        (cones.reindex(named["cell"]), {"color": shade["edgecolor"], "linewidth": shade["linewidth"]}),
        (shapely.get_parts(living["geometry"].to_numpy()), {"color": _INK, "linewidth": 0.7}),
        (
            paths_of(table, "observed").reindex(named["cell"]),
            {"color": "#555555", "linewidth": 0.9, "linestyle": (0, (2, 1))},
        ),
        (paths_of(table, "expected").reindex(living["cell"]), {"color": (_INK, 0.7), "linewidth": 0.5}),
        (
            paths_of(table, "expected").reindex(named["cell"]),
            {"color": _INK, "linewidth": 1.1, "path_effects": halo},
        ),
    ]
    for shapes, style in styles:
        axes.add_collection(LineCollection(_lines(shapes), zorder=4, **style), autolim=False)
    expected = table[(table["kind"] == "expected") & table["cell"].isin(named["cell"])]
    leads = expected["lead_min"].unique()
    every = next((span for span in (_MARK_MINUTES, 20, 30) if span in leads), leads.min(initial=np.inf))
    marks = expected[expected["lead_min"] % every == 0]
    fixed: dict[str, Any] = {"zorder": 5, "scalex": False, "scaley": False, "linestyle": ""}
    axes.plot(marks["x"], marks["y"], marker="o", markersize=2.6, color=_INK, **fixed)
    axes.plot(
        arrivals["x"], arrivals["y"], marker="s", markersize=4, color=_PLACE, markeredgecolor="white", **fixed
    )
    arrivals = arrivals.assign(time=arrivals["time"].dt.tz_localize(UTC).dt.tz_convert(zone))
    _write(axes, _labels(named, arrivals[:_MOST_ARRIVALS]), halo)
    return [
        Line2D([], [], label="past", **styles[2][1]),
        Line2D(
            [], [], label=f"path, every {every:g} min", color=_INK, linewidth=1.1, marker="o", markersize=2.6
        ),
        Patch(label=f"{table.attrs['cone_share']:.0%} cone of the centre", **shade),
        Line2D([], [], label="▲ growing  ▼ decaying", linestyle=""),
    ]


def describe_tracks(table: pd.DataFrame) -> str:
    """A line for each of the strongest cells and of the soonest arrivals; then the notes.

    A cell that is only possible is named if none is expected at that place, and it comes nearest.
    """
    living = living_cells(table)
    arrivals = table[table["kind"] == "arrival"].sort_values(["distance_km", "lead_min"], kind="stable")
    arrivals = arrivals[(arrivals["reach"] != "possible") | ~arrivals["place"].duplicated()]
    lines = [
        f"{count_cells(table)} at {format_instant(table.attrs['issue_time'])}.",
        *_shortened([_cell(row) for row in living.itertuples()], _MOST_NAMED, "weaker cells"),
        *_shortened([_arrival(row) for row in arrivals.itertuples()], _MOST_ARRIVALS, "more arrivals"),
    ]
    if arrivals["place"].nunique() < table.attrs["places"]:
        which = "any other place" if len(arrivals) else "any of the places"
        lines.append(
            f"No cell is on its way to {which} within {table.attrs['lead_min']:g} min. New ones may form."
        )
    lines += [f"Note: {note}" for note in table.attrs["notes"].splitlines()]
    # A name from a file must not steer the terminal.
    return "\n".join("".join(sign if sign.isprintable() else " " for sign in line) for line in lines)


def count_cells(table: pd.DataFrame) -> str:
    count = len(living_cells(table))
    cells = f"{count or 'No'} storm cell{'' if count == 1 else 's'}"
    return f"{cells} of {table.attrs['threshold']:.3g} mm/h or more"


def _shortened(lines: list[str], most: int, rest: str) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} {rest}."]


def _cell(row: Any) -> str:
    where = f"x {row.x:,.0f}, y {row.y:,.0f}"
    if np.isfinite(row.latitude):
        where = format_point(round(row.latitude, 2), round(row.longitude, 2))
    way = f"{row.speed_kmh:.0f} km/h to the {_COMPASS[round(row.toward_deg / 45) % 8]}"
    parts = [
        f"{row.area_km2:,.0f} km2",
        f"up to {row.peak_mmh:.0f} mm/h",
        way if row.speed_kmh >= _STILL_KMH else "nearly still",
        "" if row.trend == "unknown" else row.trend,
        "at the edge of what is seen" if row.at_edge else "",
        f"last seen at {row.time:%H:%M}" if row.lead_min else "",
    ]
    return f"Cell {row.cell} at {where}: {', '.join(filter(None, parts))}."


def _arrival(row: Any) -> str:
    until = "" if pd.isna(row.until) else f", until about {row.until:%H:%M}"
    if row.reach == "now":
        return f"{row.place}: cell {row.cell} is there now{until}."
    if row.reach == "possible":
        return (
            f"{row.place}: cell {row.cell} is possible from {row.earliest:%H:%M}; "
            f"on its path it misses by {row.distance_km:.1f} km."
        )
    return (
        f"{row.place}: cell {row.cell} is expected in {row.lead_min:.0f} min, at {row.time:%H:%M} "
        f"({row.earliest:%H:%M} at the earliest){until}."
    )


def _lines(shapes: Iterable[Any]) -> list[np.ndarray]:
    return [shapely.get_coordinates(shape) for shape in shapes if isinstance(shape, shapely.Geometry)]


def _labels(cells: pd.DataFrame, arrivals: pd.DataFrame) -> Iterator[tuple[Any, str, str]]:
    """A cell's label stands behind it, clear of its path."""
    row: Any
    for row in cells.itertuples():
        yield row, f"#{row.cell} · {row.speed_kmh:.0f} km/h{_SIGNS.get(row.trend, '')}", _INK
    for row in arrivals.itertuples():
        when = {"now": "now", "expected": f"{row.time:%H:%M}", "possible": "possible"}[row.reach]
        yield row, f"{row.place} {when}", _PLACE


def _write(axes: "Axes", labels: Iterable[tuple[Any, str, str]], halo: Any) -> None:
    """Each label takes the first corner of its point that is free and on the map, or is left out."""
    axes.apply_aspect()
    to_points = 72 / axes.figure.dpi
    frame = shapely.box(*np.array(axes.bbox.extents) * to_points)
    taken: list[shapely.Polygon] = []
    for row, text, colour in labels:
        point, size = axes.transData.transform((row.x, row.y)) * to_points, np.array([5 * len(text), 10])
        ahead = np.array([np.sin(np.radians(row.toward_deg)), np.cos(np.radians(row.toward_deg))])
        for corner in sorted(np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]), key=ahead.dot):
            box = shapely.box(*point + 5 * corner, *point + (5 + size) * corner)
            if frame.contains(box) and not shapely.intersects(box, taken).any():
                taken.append(box)
                axes.annotate(
                    text,
                    (row.x, row.y),
                    tuple(5 * corner),
                    textcoords="offset points",
                    ha="left" if corner[0] > 0 else "right",
                    va="bottom" if corner[1] > 0 else "top",
                    color=colour,
                    fontsize=8,
                    path_effects=halo,
                    parse_math=False,
                    zorder=6,
                ).set_in_layout(False)
                break
