"""`rainahead.prepare`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rainahead.data.observations import Observations
from rainahead.formats.own_files import PREPARED
from rainahead.formats.reading import Source, files_of
from rainahead.formats.writers.observations import check_suffix, write_observations
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.runtime.cluster import Cluster
from rainahead.runtime.outputs import PathLike, check_output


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
    check_output(output, PREPARED, inputs=inputs)
    record = read_input(source, options)
    with cluster.opened() as map_pieces:
        write_observations(record, target, map_pieces=map_pieces)
    return read_input(target, InputOptions.parse())
