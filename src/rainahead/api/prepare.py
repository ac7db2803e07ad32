"""`rainahead.prepare`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rainahead.data.observations import Observations
from rainahead.formats.forecasts import stored_attributes
from rainahead.formats.prepared import VERSION_KEY
from rainahead.formats.reading import Source, files_of
from rainahead.formats.writers.observations import check_suffix, write_observations
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.runtime.cluster import Cluster
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, holds_data


def prepare(
    observations: Source,
    output: PathLike,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    **reading: Any,
) -> Observations:
    """Convert once, to .zarr for fast training, to .nc, or to .csv for stations, and give the new record.

    `observations` is whatever `read` takes, and `reading` are its options. Memory stays bounded.
    The work goes to the Dask cluster at the address `scheduler`, or to so many new local `workers`.
    """
    check_suffix(output)
    cluster = Cluster.parse(scheduler=scheduler, workers=workers)
    target = Path(output).expanduser()
    source: Source = list(observations) if isinstance(observations, Iterator) else observations
    options = InputOptions.parse(**reading)
    inputs = (file for given in (source, *options.weather, *options.target) for file in files_of(given))
    if target.exists() and any(target.samefile(file) for file in inputs if Path(file).exists()):
        raise RainaheadError(f"{output} is one of the inputs, and would be replaced. Choose another output.")
    if _holds_other_data(target):
        raise RainaheadError(
            f"{output} was not written by prepare, and would be lost. Choose another output."
        )
    record = read_input(source, options)
    with cluster.opened() as map_pieces:
        write_observations(record, target, map_pieces=map_pieces)
    return read_input(target, InputOptions.parse())


def _holds_other_data(target: Path) -> bool:
    if not holds_data(target):
        return False
    if target.suffix.lower() != ".csv" or target.is_dir():
        return VERSION_KEY not in (stored_attributes(target) or {})
    with target.open("rb") as table:
        return VERSION_KEY.encode() not in table.readline() + table.readline()
