"""The options of `read` that concern stations."""

from pydantic import Field

from rainahead.data.options import Options


class StationOptions(Options):
    latitude: float | None = Field(None, ge=-90, le=90, description="Of the station, in degrees north.")
    longitude: float | None = Field(None, ge=-180, le=360, description="Of the station, in degrees east.")
    height: float | None = Field(None, ge=-500, le=9000, description="Of the station, in m above sea level.")
