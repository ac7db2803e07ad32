"""Observations as Zarr, NetCDF or CSV. They read back as they were, and a grid never loads whole."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rainahead.data.observations import Observations, kind_of
from rainahead.formats.grid.projections import plain_attrs
from rainahead.formats.own_files import PREPARED
from rainahead.formats.prepared import VERSION, VERSION_KEY, as_stored
from rainahead.formats.prepared_table import write_table
from rainahead.runtime.cluster import Map
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, whole_output
from rainahead.runtime.progress import progress

Create = Callable[[str, xr.Variable, dict[str, Any]], Any]
"""Makes an empty variable in the file."""
Piece = tuple[str, slice]
"""Some frames of one variable."""

CHUNK_FRAMES = 24
CHUNK_BYTES = 8_000_000
_BLOCK_BYTES = 32_000_000


def check_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".zarr", ".nc", ".csv"):
        raise RainaheadError(f"Cannot write observations as {path}. End the name in .zarr, .nc or .csv.")
    return suffix


def write_observations(record: Observations, path: PathLike, *, map_pieces: Map = map) -> None:
    """With a cluster's `map_pieces`, its workers decode a grid, and write it too if it is Zarr."""
    suffix, record = check_suffix(path), as_stored(record)
    if suffix == ".csv" and kind_of(record) == "grid":
        raise RainaheadError(f"A grid does not fit in {path}. End the name in .zarr or .nc.")
    with whole_output(path, PREPARED) as staged:
        if suffix == ".csv":
            write_table(record, staged)
            return
        frame = record.coords.to_dataset().drop_encoding()
        frame.attrs = record.attrs | {VERSION_KEY: VERSION, "Conventions": "CF-1.8"}
        chunks = chunk_shape(record)
        with (_zarr if suffix == ".zarr" else _netcdf)(frame, staged, chunks) as create:
            sources = {str(name): record.variables[name] for name in record.data_vars}
            targets, pieces = _create_all(record, create), _pieces(sources, chunks[0])
            work = partial(_copy, sources, targets, staged) if suffix == ".zarr" else partial(_read, sources)
            with progress(f"Writing {Path(path).name}") as report:
                for (name, block), values in zip(pieces, map_pieces(work, pieces), strict=True):
                    if values is not None:  # NetCDF takes one writer only
                        targets[name][block] = values
                    report(block.stop / record.sizes["time"])


def chunk_shape(record: Observations) -> tuple[int, ...]:
    """For a grid, whole frames where they fit and tiles where not. Stations are read whole, so run long."""
    frames, *cells = record[next(iter(record.data_vars))].shape
    room = CHUNK_BYTES // 4
    if kind_of(record) == "station":
        return min(frames, max(1, room // cells[0])), cells[0]
    rows, columns = cells
    if rows * columns <= room:
        return min(frames, CHUNK_FRAMES, room // (rows * columns)), rows, columns
    width = math.ceil(columns / math.ceil(columns / max(math.isqrt(room), room // rows)))
    return 1, math.ceil(rows / math.ceil(rows / (room // width))), width


def _create_all(record: Observations, create: Create) -> dict[str, Any]:
    places = " ".join(str(name) for name in record.coords if name not in record.dims)
    placed = {"coordinates": places} if places else {}
    return {
        str(name): create(str(name), source, plain_attrs(source.attrs) | placed)
        for name, source in record.data_vars.variables.items()
    }


def _pieces(sources: dict[str, xr.Variable], chunk_frames: int) -> list[Piece]:
    """Of whole frames and whole chunks, so that nothing is decoded or compressed twice."""
    frames, *cells = next(iter(sources.values())).shape
    at_once = chunk_frames * max(1, _BLOCK_BYTES // (4 * chunk_frames * math.prod(cells)))
    blocks = [slice(first, min(first + at_once, frames)) for first in range(0, frames, at_once)]
    return [(name, block) for block in blocks for name in sources]


def _read(sources: dict[str, xr.Variable], piece: Piece) -> np.ndarray:
    name, block = piece
    return sources[name][block].values


def _copy(sources: dict[str, xr.Variable], targets: dict[str, Any], store: Path, piece: Piece) -> None:
    if not store.is_dir():  # Zarr would make it, on a disk that nobody reads
        raise RainaheadError(f"A worker cannot see {store.parents[1]}. Choose a folder that all share.")
    name, block = piece
    targets[name][block] = _read(sources, piece)


@contextmanager
def _zarr(frame: xr.Dataset, path: Path, chunks: tuple[int, ...]) -> Iterator[Create]:
    import zarr
    from numcodecs import Blosc

    frame.to_zarr(path, zarr_format=2, consolidated=False)
    group = zarr.open_group(path, mode="r+")

    def create(name: str, source: xr.Variable, attrs: dict[str, Any]) -> Any:
        return group.create_array(
            name,
            shape=source.shape,
            dtype="f4",
            chunks=chunks,
            compressors=Blosc("zstd", 1, Blosc.SHUFFLE if _is_smooth(name) else Blosc.NOSHUFFLE),
            fill_value=math.nan,
            attributes=attrs | {"_ARRAY_DIMENSIONS": list(map(str, source.dims))},
            config={"write_empty_chunks": True},
        )

    yield create
    for litter in path.glob("*/*.partial"):  # of a worker that died while writing
        litter.unlink()
    zarr.consolidate_metadata(path)


@contextmanager
def _netcdf(frame: xr.Dataset, path: Path, chunks: tuple[int, ...]) -> Iterator[Create]:
    import netCDF4

    axes = {axis: {"_FillValue": None} for axis in ("y", "x") if axis in frame.coords}
    frame.to_netcdf(path, engine="netcdf4", encoding=axes)

    def create(name: str, source: xr.Variable, attrs: dict[str, Any]) -> Any:
        layout: dict[str, Any] = {
            "chunksizes": chunks,
            "zlib": True,
            "complevel": 1,
            "shuffle": _is_smooth(name),
        }
        variable = file.createVariable(
            name, "f4", tuple(map(str, source.dims)), fill_value=math.nan, **layout
        )
        variable.setncatts(attrs)
        variable.set_auto_maskandscale(False)
        return variable

    try:
        with netCDF4.Dataset(path, "a") as file:
            yield create
    except RuntimeError as error:  # how the library reports a full disk
        raise OSError(str(error)) from error


def _is_smooth(name: str) -> bool:
    """Shuffling bytes helps a smooth field. Rain takes few distinct values, which it would scatter."""
    return name != "rain"
