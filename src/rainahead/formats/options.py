"""The options of `read`. Each field is also an option of every command that reads files."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rainahead.formats.grid.options import GridOptions
from rainahead.formats.station.options import StationOptions
from rainahead.runtime.errors import RainaheadError, flag_of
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
    override: list[Literal["units", "interval", "stamps", "timezone", "run"]] = Field(
        default_factory=list,
        description="An option that wins over what the file says: units, interval, stamps, timezone. "
        "With run, what is coded as a weather model's run counts as observed.",
    )
    start: Any = Field(None, description="Read nothing before this UTC time.")
    end: Any = Field(None, description="Read nothing after this UTC time; 2023-06 is the end of June.")

    @field_validator("override", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> list[str]:
        return re.findall(r"\w+", str(given).lower())

    @field_validator("start", "end", "interval")
    @classmethod
    def _parse_time(cls, value: Any, info: Any) -> Any:
        from rainahead.runtime import times

        parse = {"start": times.parse_start, "end": times.parse_end, "interval": times.parse_duration}
        return None if value is None else parse[info.field_name](value, name=info.field_name)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError("The start lies after the end")
        if self.importer_options and not self.importer:
            raise ValueError("--importer-options are for an importer. Name one with --importer")
        if self.station_per_file and self.station is not None:
            raise ValueError("--station gives one station, and --station-per-file several. Give one of them")
        return self

    @property
    def given(self) -> set[str]:
        """The names of the options that are not at their default."""
        return set(self.model_dump(exclude_defaults=True, include=set(ReadOptions.model_fields)))

    def refuse_other_kind(self, kind: Literal["grid", "station"]) -> None:
        """Refuse the options of stations for a grid, and those of a grid for stations."""
        others = StationOptions if kind == "grid" else GridOptions
        if name := min(self.given & set(others.model_fields) - {"time_pattern"}, default=None):
            meant, held = ("stations", "a grid") if kind == "grid" else ("grids", "stations")
            raise RainaheadError(f"{flag_of(name)} is for {meant}, and the data holds {held}. Leave it out.")


class SharedOptions(ReadOptions):
    """Given once for a station and its neighbours, so one that does not apply here may be for another."""

    skips_rain: bool = False
    """A station's rain is not wanted, so its units do not matter."""

    def refuse_other_kind(self, kind: Literal["grid", "station"]) -> None:
        """The other kind may be a neighbour's."""
