"""The options of `read`. Each field is also an option of every command that reads files."""

from typing import Any

from pydantic import Field

from rainahead.formats.grid.options import GridOptions
from rainahead.formats.station.options import StationOptions


class ReadOptions(GridOptions, StationOptions):
    variable: str | None = Field(
        None, description="The variable that holds the rain, where a file has several."
    )
    units: str | None = Field(
        None, description="Units of the rain where a file does not say: mm, mm/h, 0.1mm ..."
    )
    start: Any = Field(None, description="Read nothing before this UTC time.")
    end: Any = Field(None, description="Read nothing after this UTC time.")
