"""ESRI ASCII grids: one frame a file, with its time in the name and its projection in a .prj beside it."""

import re
from functools import partial
from pathlib import PurePath
from warnings import catch_warnings

import numpy as np

from rainahead.formats.grid.axes import SMALLEST_CELL_M, Grid, grid_from_corner
from rainahead.formats.grid.layer import Layer, Packing, one_time
from rainahead.formats.grid.projections import Projection, parse_projection
from rainahead.formats.grid.radolan import ON_SPHERE
from rainahead.formats.input_file import InputFile, errors_naming
from rainahead.formats.options import ReadOptions
from rainahead.formats.stamps import TIME_FROM_NAME, time_in_name
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR

_KEYS = rb"ncols|nrows|[xy]ll(?:corner|center|centre)|cellsize|d[xy]|nodata(?:_value)?"
_HEADER = re.compile(rb"(?i)(?:\xef\xbb\xbf)?((?:\s*(?:%b)[ \t]+\S+){5,7})" % _KEYS)
# DWD's files say nothing of themselves. They are told by their name and their corner, and are in 0.1 mm.
_DWD_INTERVALS = {"RW": HOUR, "SF": 24 * HOUR}
_DWD_CORNER = (-523462, -4658645)
_LARGEST_CELL_DEG = 1


def is_esri_ascii(head: bytes) -> bool:
    return bool(_HEADER.match(head))


def esri_ascii_layers(file: InputFile, head: bytes, options: ReadOptions) -> list[Layer]:
    match = _HEADER.match(head)
    assert match
    words = match[1].decode().lower().replace(",", ".").replace("centre", "center").split()
    header = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    shape = int(header["nrows"]), int(header["ncols"])
    width, height = (header.get(key) or header["cellsize"] for key in ("dx", "dy"))
    west, south = (
        header[f"{axis}llcorner"] if f"{axis}llcorner" in header else header[f"{axis}llcenter"] - size / 2
        for axis, size in (("x", width), ("y", height))
    )
    if not (width > 0 and height > 0):
        raise ValueError("its cells have no size")
    notes = [TIME_FROM_NAME]
    interval = _DWD_INTERVALS.get(PurePath(file.name).name[:2]) if (west, south) == _DWD_CORNER else None
    text = ON_SPHERE if interval else _projection_text(file)
    grid = _grid(shape, (west, south), (width, height), parse_projection(text) if text else None, notes)
    code = header.get("nodata_value", header.get("nodata", np.nan))
    time = one_time(time_in_name(file.name, options.time_pattern))
    file.release()
    return [
        Layer(
            file.label,
            "ESRI ASCII",
            "band1",
            time,
            grid,
            partial(_read, file, match.end(), shape),
            Packing(missing=(code,)),
            "0.1mm" if interval else None,
            interval=interval,
            attrs={"notes": "\n".join(notes)},
        )
    ]


def _projection_text(file: InputFile) -> str | None:
    while file.archive and file.archive.is_one_file:
        file = file.archive
    stem = re.sub(r"(?i)(\.[a-z]+)?(\.(gz|bz2|xz))?$", "", file.name, count=1)
    for name in (f"{stem}.prj", f"{stem}.PRJ"):
        path = file.archive.members().get(name) if file.archive else file.path.with_name(PurePath(name).name)
        if path and path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    return None


def _grid(
    shape: tuple[int, int],
    corner: tuple[float, float],
    cell: tuple[float, float],
    projection: Projection | None,
    notes: list[str],
) -> Grid:
    metres = projection.metres_per_unit if projection else 1
    west, south, width, height = (metres * length for length in (*corner, *cell))
    if projection:
        place = projection.place
    elif _LARGEST_CELL_DEG <= width < SMALLEST_CELL_M:
        raise RainaheadError(f"its cell size of {width:g} has no unit. Put its .prj file beside it.")
    else:
        place = {"in_degrees": width < _LARGEST_CELL_DEG}
        notes.append(
            f"With no .prj file, took the axes to be in {'degrees' if place['in_degrees'] else 'metres'}."
        )
    return grid_from_corner(
        shape, left=west, top=south + shape[0] * height, width=width, height=-height, **place
    )


def _read(file: InputFile, start: int, shape: tuple[int, int], *wanted: slice) -> np.ndarray:
    with errors_naming(file.label), catch_warnings(action="ignore"):
        # Rows may be wrapped, and some programs write a decimal comma.
        text = file.path.read_bytes()[start:].rstrip(b"\x1a").replace(b",", b".")
        values = np.fromstring(text, sep=" ")
        if values.size != shape[0] * shape[1]:
            raise EOFError(f"it holds {values.size:,} values for {shape[0]} x {shape[1]} cells")
    file.release()
    return values.reshape(1, *shape)[wanted]
