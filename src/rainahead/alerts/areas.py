"""Areas from GeoJSON, and the cells of a grid that they cover."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rainahead.data.geometry import cell_edges, continuous_x, projection_of, to_axes
from rainahead.runtime.errors import RainaheadError

Polygon = list[np.ndarray]
"""Closed rings of longitude and latitude: the outline, then any holes."""


def read_area(path: Path) -> list[Polygon]:
    try:
        polygons = list(_polygons(json.loads(path.read_bytes())))
    except OSError as error:
        raise RainaheadError(f"Cannot open {path}: {error.strerror}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise RainaheadError(f"{path} is not valid GeoJSON ({error}). Export it again.") from error
    if not polygons or any(len(ring) < 4 for polygon in polygons for ring in polygon):
        raise RainaheadError(f"{path} holds no polygon. Give GeoJSON with a Polygon or MultiPolygon.")
    if not all((np.abs(ring) <= (360, 90)).all() for polygon in polygons for ring in polygon):
        raise RainaheadError(f"{path} is not in degrees. Export it as WGS 84 (EPSG:4326), longitude first.")
    return polygons


def on_grid(polygons: list[Polygon], grid: xr.Dataset) -> list[Polygon]:
    """The same rings in the grid's own x and y."""
    if projection_of(grid) is None:
        raise RainaheadError(
            "The grid does not say where it lies, so no area can be found on it. Give data with a projection."
        )
    x, y = cell_edges(grid)
    moved = [
        [np.column_stack(to_axes(grid, ring[:, 1], ring[:, 0])) for ring in polygon] for polygon in polygons
    ]
    for ring in (ring for polygon in moved for ring in polygon):
        slack = 1e-3 * abs(x[1] - x[0])
        if not (
            (ring >= (x.min() - slack, y.min() - slack)) & (ring <= (x.max() + slack, y.max() + slack))
        ).all():
            raise RainaheadError(
                "The area reaches outside the grid. Cut it to the grid; GeoJSON gives the longitude first."
            )
    return moved


def cells_in(polygons: list[Polygon], grid: xr.Dataset) -> np.ndarray:
    """Flat positions of the cells whose centre is inside. A polygon too small for any takes its own cell."""
    from matplotlib.path import Path as Outline

    x, y = continuous_x(grid), grid["y"].values
    found = []
    for outline, *holes in polygons:
        (west, south), (east, north) = outline.min(axis=0), outline.max(axis=0)
        box = np.flatnonzero((west <= x) & (x <= east)), np.flatnonzero((south <= y) & (y <= north))
        columns, rows = (axis.ravel() for axis in np.meshgrid(*box))
        centres = np.column_stack([x[columns], y[rows]])
        inside = Outline(outline).contains_points(centres)
        for hole in holes:
            inside &= ~Outline(hole).contains_points(centres)
        own = np.abs(y - (south + north) / 2).argmin() * len(x) + np.abs(x - (west + east) / 2).argmin()
        found.append((rows * len(x) + columns)[inside] if inside.any() else [own])
    return np.unique(np.concatenate(found))


def _polygons(node: dict[str, Any]) -> Iterator[Polygon]:
    for child in (*node.get("features", ()), *node.get("geometries", ()), node.get("geometry")):
        if child:
            yield from _polygons(child)
    if node.get("type") in ("Polygon", "MultiPolygon"):
        for rings in [node["coordinates"]] if node["type"] == "Polygon" else node["coordinates"]:
            if rings:
                yield [
                    _closed(np.array([corner[:2] for corner in ring], float).reshape(-1, 2)) for ring in rings
                ]


def _closed(ring: np.ndarray) -> np.ndarray:
    return ring if (ring[0] == ring[-1]).all() else np.vstack([ring, ring[:1]])
