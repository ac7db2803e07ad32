"""`rainahead.read`"""

from typing import Any

from rainahead.data.observations import Observations
from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input


def read(source: Source, **options: Any) -> Observations:
    """One record from paths, patterns, folders or archives, or from xarray or pandas objects.

    Files are told by their content. A grid's values load when they are used. `options` are those of
    the commands, such as variable, units, start, end and bbox.
    """
    return read_input(source, InputOptions.parse(**options))
