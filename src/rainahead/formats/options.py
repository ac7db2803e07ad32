"""The options of `read`. Each field is also an option of every command that reads files."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rainahead.formats.grid.options import GridOptions
from rainahead.formats.station.options import StationOptions
from rainahead.runtime.options import ANY_CASE


class ReadOptions(GridOptions, StationOptions):
    variable: str | None = Field(
        None, description="The variable that holds the rain, where a file has several."
    )
    units: str | None = Field(
        None, description="Units of the rain where a file does not say: mm, mm/h, 0.1mm ..."
    )
    interval: Any = Field(None, description="The span that each rain value covers, if not the step.")
    stamps: Annotated[Literal["start", "middle", "end"] | None, ANY_CASE] = Field(
        None, description="What a stamp marks of its interval where a file does not say: start, middle, end."
    )
    start: Any = Field(None, description="Read nothing before this UTC time.")
    end: Any = Field(None, description="Read nothing after this UTC time.")

    @field_validator("start", "end", "interval")
    @classmethod
    def _parse_time(cls, value: Any, info: Any) -> Any:
        from rainahead.runtime.times import parse_duration, parse_instant

        if value is None:
            return None
        parse = parse_duration if info.field_name == "interval" else parse_instant
        return parse(value, name=info.field_name)

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError("The start lies after the end")
        return self


class SharedOptions(ReadOptions):
    """Given once for a station and its neighbours, so one that does not apply here may be for another."""

    skips_rain: bool = False
    """A station's rain is not wanted, so its units do not matter."""
