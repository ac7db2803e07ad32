"""`rainahead.explore`"""

from typing import Any

from pydantic import Field

from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.report.explore.exploration import Exploration, explore_record
from rainahead.report.own_files import EXPLORATION
from rainahead.runtime.options import Options
from rainahead.runtime.outputs import PathLike, check_folder


class _Sampling(Options):
    samples: int = Field(20_000, ge=100, le=2_000_000)
    seed: int = Field(0, ge=0, lt=2**32)


def explore(
    observations: Source,
    output: PathLike | None = None,
    *,
    samples: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Exploration:
    """What a record holds, and which of its variables tell of rain, from `samples` values drawn at random.

    `observations` is whatever `read` takes, and `reading` are its options. The result holds the tables.
    With `output`, that folder gets them too, with pictures and a self-contained explore.html.
    """
    sampling = _Sampling.parse(samples=samples, seed=seed)
    if output is not None:
        check_folder(output, EXPLORATION)
    record = read_input(observations, InputOptions.parse(**reading))
    exploration = explore_record(record, samples=sampling.samples, seed=sampling.seed)
    if output is not None:
        from rainahead.report.explore.page import write_exploration

        write_exploration(exploration, record, output)
    return exploration
