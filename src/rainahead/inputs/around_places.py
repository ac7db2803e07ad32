"""The part of a grid that a model needs to forecast for some places."""

import pandas as pd

from rainahead.data.geometry import geographic_bounds
from rainahead.data.observations import Observations
from rainahead.data.places import PlaceWeights, weigh
from rainahead.formats.places.reading import PlacesLike, read_places
from rainahead.inputs.box import cells_around_box


def around_places(
    grid: Observations, places: PlacesLike, lead: pd.Timedelta
) -> tuple[Observations, PlaceWeights]:
    """The cells that can bear on the places within this lead, as around `bbox`, and the places on them."""
    weights = weigh(read_places(places, grid), grid)
    rows, columns = (slice(max(part.start - 1, 0), part.stop + 1) for part in weights.extent())
    cells = cells_around_box(grid, geographic_bounds(grid.isel(y=rows, x=columns)), lead)
    rows, columns = (part if isinstance(part, slice) else slice(None) for part in (cells["y"], cells["x"]))
    return grid.isel(y=rows, x=columns), weights.cut(rows, columns)
