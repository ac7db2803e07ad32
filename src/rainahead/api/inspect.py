"""`rainahead.inspect`"""

from typing import Any

from rainahead.formats.description import describe
from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_inputs


def inspect(observations: Source, **reading: Any) -> str:
    """Say what was understood: variables, units, step, gaps, wet share and what was dropped.

    `observations` is whatever `read` takes, and `reading` are its options. Files of different grids or
    steps are described one after another.
    """
    return "\n\n".join(map(describe, read_inputs(observations, InputOptions.parse(**reading))))
