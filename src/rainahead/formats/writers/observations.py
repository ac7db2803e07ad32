"""Observations as Zarr, NetCDF or CSV. They read back as they were, and a grid never loads whole."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from rainahead.data.errors import RainaheadError
from rainahead.data.observations import Observations, kind_of
from rainahead.data.outputs import PathLike, whole_output
from rainahead.data.progress import progress
from rainahead.formats.prepared import VERSION, VERSION_KEY
from rainahead.formats.prepared_table import write_table

CHUNK_FRAMES = 24
CHUNK_BYTES = 8_000_000
_BLOCK_BYTES = 32_000_000


def check_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".zarr", ".nc", ".csv"):
        raise RainaheadError(f"Cannot write observations as {path}. End the name in .zarr, .nc or .csv.")
    return suffix


def write_observations(record: Observations, path: PathLike) -> None:
    suffix = check_suffix(path)
    if suffix == ".csv" and kind_of(record) == "grid":
        raise RainaheadError(f"A grid does not fit in {path}. End the name in .zarr or .nc.")
    with whole_output(path, replaces_folder_with=(".zgroup", "zarr.json")) as partial:
        if suffix == ".csv":
            write_table(record, partial)
            return
        chunks = chunk_shape(record)
        dataset = _in_blocks(record, chunks)
        with _streaming(f"Writing {Path(path).name}"):
            (_write_zarr if suffix == ".zarr" else _write_netcdf)(dataset, partial, chunks)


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


def _in_blocks(record: Observations, chunks: tuple[int, ...]) -> xr.Dataset:
    """Blocks of whole frames, so that no source frame is decoded twice."""
    frame_bytes = 4 * record[next(iter(record.data_vars))][0].size
    frames = chunks[0] * max(1, _BLOCK_BYTES // (chunks[0] * frame_bytes))
    dataset = record.drop_encoding().assign_attrs({VERSION_KEY: VERSION, "Conventions": "CF-1.8"})
    if kind_of(record) == "station":
        return dataset
    return dataset.chunk({"time": frames, "y": -1, "x": -1}, token="prepare")


@contextmanager
def _streaming(task: str) -> Iterator[None]:
    import dask
    from dask.callbacks import Callback

    with progress(task) as report:

        def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            report(done / (done + len(state["ready"]) + len(state["waiting"]) + len(state["running"])))

        # One block at a time bounds the memory; Zarr still compresses in its own threads.
        with dask.config.set(scheduler="synchronous"), Callback(posttask=after_task):
            yield


def _write_zarr(dataset: xr.Dataset, path: Path, chunks: tuple[int, ...]) -> None:
    from numcodecs import Blosc

    # Rain takes few distinct values, which shuffling would scatter.
    encoding = {
        name: {
            "chunks": chunks,
            "compressors": [Blosc("zstd", 1, Blosc.NOSHUFFLE if name == "rain" else Blosc.SHUFFLE)],
        }
        for name in dataset.data_vars
    }
    with warnings.catch_warnings(action="ignore"):
        dataset.to_zarr(path, encoding=encoding, zarr_format=2, write_empty_chunks=True)


def _write_netcdf(dataset: xr.Dataset, path: Path, chunks: tuple[int, ...]) -> None:
    encoding: dict[Any, dict[str, Any]] = {
        name: {"chunksizes": chunks, "zlib": True, "complevel": 1, "shuffle": name != "rain"}
        for name in dataset.data_vars
    }
    encoding |= {axis: {"_FillValue": None} for axis in ("y", "x") if axis in dataset.coords}
    dataset.to_netcdf(path, engine="netcdf4", encoding=encoding)
