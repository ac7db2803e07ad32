"""`rainahead.prepare`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rainahead.data.errors import RainaheadError
from rainahead.data.observations import Observations
from rainahead.data.outputs import PathLike
from rainahead.formats.options import ReadOptions
from rainahead.formats.reading import Source, files_of, read_record
from rainahead.formats.writers.observations import check_suffix, write_observations


def prepare(observations: Source, output: PathLike, **reading: Any) -> Observations:
    """Convert once, to .zarr for fast training, to .nc, or to .csv for stations, and give the new record.

    `observations` is whatever `read` takes, and `reading` are its options. Memory stays bounded.
    """
    check_suffix(output)
    target = Path(output).expanduser()
    source: Source = list(observations) if isinstance(observations, Iterator) else observations
    if target.exists() and any(target.samefile(file) for file in files_of(source) if Path(file).exists()):
        raise RainaheadError(f"{output} is one of the inputs, and would be replaced. Choose another output.")
    write_observations(read_record(source, ReadOptions.parse(**reading)), target)
    return read_record(target, ReadOptions.parse())
