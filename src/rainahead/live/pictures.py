"""What the page draws a map from: frames as PNG, and lines and marks counted in cells."""

import io
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image
from pydantic import BaseModel

from rainahead.alerts.areas import on_grid
from rainahead.alerts.target import Target
from rainahead.data.geometry import cell_edges, cell_size_km, cells_of, projection_of
from rainahead.data.observations import step_of
from rainahead.formats.writers.contents import best_of, chances_of
from rainahead.live.feed import View
from rainahead.report.coastlines import outlines
from rainahead.report.maps import DRY, NOT_SEEN, SCALES
from rainahead.runtime.errors import RainaheadError
from rainahead.scores.events import least_value

_MOST_PIXELS = 1500
_MOST_STATIONS = 200


class Mark(BaseModel):
    name: str
    kind: str
    """rule or station."""
    row: int | None = None
    column: int | None = None
    path: str | None = None


class Backdrop(BaseModel):
    """Paths are SVG, in cells from the north-west corner."""

    rows: int
    columns: int
    cell_km: tuple[float, float]
    """Height and width."""
    lines: dict[str, str]
    marks: list[Mark]
    scales: dict[str, list[tuple[float, str]]]
    """Each colour with the value at which it starts."""
    not_seen: str


def frame_png(view: View, step: int, threshold: float | None) -> bytes:
    """So many steps from the issue time. The past is always the observed rain."""
    if step > view.forecast.sizes["time"]:
        raise RainaheadError(f"The forecast has {view.forecast.sizes['time']} steps.")
    scale = "probability" if step > 0 and threshold is not None else "rain"
    if step > 0:
        field = (
            best_of(view.forecast, "rain")
            if threshold is None
            else chances_of(view.forecast, "rain").get(threshold)
        )
        if field is None:
            raise RainaheadError(f"The forecast has no probability for {threshold:g} mm/h.")
        values = field.values[step - 1]
    else:
        (row,) = view.record.indexes["time"].get_indexer(
            pd.DatetimeIndex([view.issued + step * step_of(view.record)])
        )
        values = view.record["rain"].values[row] if row >= 0 else np.full((1, 1), np.nan)
    levels, colours, _ = SCALES[scale]
    if (stride := -(-max(values.shape) // _MOST_PIXELS)) > 1:  # the heaviest cell of each block stays visible
        for axis, size in enumerate(values.shape):
            values = np.fmax.reduceat(values, np.arange(0, size, stride), axis=axis)
    classes = np.where(np.isnan(values), len(levels) + 1, np.digitize(values, least_value(levels)))
    picture, file = Image.fromarray(classes.astype(np.uint8)), io.BytesIO()
    picture.putpalette(bytes.fromhex("".join((DRY, *colours, NOT_SEEN)).replace("#", "")))
    picture.save(file, "PNG", compress_level=3)
    return file.getvalue()


def backdrop_of(grid: xr.Dataset, targets: Iterable[Target], stations: Sequence[xr.Dataset]) -> Backdrop:
    marks = []
    for target in targets:
        if target.polygons:
            path = "".join(
                _path(ring, grid) for polygon in on_grid(list(target.polygons), grid) for ring in polygon
            )
            marks.append(Mark(name=target.rule.name, kind="rule", path=path))
        elif isinstance(target.cells, np.ndarray):
            row, column = divmod(int(target.cells[0]), grid.sizes["x"])
            marks.append(Mark(name=target.rule.name, kind="rule", row=row, column=column))
    is_placed = projection_of(grid) is not None
    for record in stations:
        if is_placed and {"latitude", "longitude"} <= set(record.coords):
            rows, columns, inside = cells_of(grid, record["latitude"].values, record["longitude"].values)
            marks += [
                Mark(name=str(record["station"].values[n]), kind="station", row=rows[n], column=columns[n])
                for n in np.flatnonzero(inside)[:_MOST_STATIONS]
            ]
    height, width = np.nan_to_num(cell_size_km(grid), nan=1)
    return Backdrop(
        rows=grid.sizes["y"],
        columns=grid.sizes["x"],
        cell_km=(height, width),
        lines={name: _path(line, grid) for name, line in outlines(grid).items()},
        marks=marks,
        scales={name: list(zip(*SCALES[name][:2], strict=True)) for name in ("rain", "probability")},
        not_seen=NOT_SEEN,
    )


def _path(line: np.ndarray, grid: xr.Dataset) -> str:
    x, y = cell_edges(grid)
    cells = (line - (x[0], y[0])) / (x[-1] - x[0], y[-1] - y[0]) * (len(x) - 1, len(y) - 1)
    is_point = np.isfinite(cells).all(axis=1)
    goes_on = np.r_[False, is_point[:-1]] if len(cells) else is_point
    return "".join(
        f"{'ML'[int(joined)]}{east:.2f} {south:.2f}"
        for joined, (east, south) in zip(goes_on[is_point], cells[is_point], strict=True)
    )
