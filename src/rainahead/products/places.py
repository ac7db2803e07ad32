"""A grid's forecast at places."""

import xarray as xr

from rainahead.data.points import Points, cell_at, points_on


def at_points(forecast: xr.Dataset, points: Points) -> xr.Dataset:
    """The cells that hold the points, as a forecast with one station for each."""
    places = points_on(forecast, points)
    rows, columns = zip(*(cell_at(forecast, place) for place in places.values()), strict=True)
    cells = forecast.isel(y=xr.Variable("station", list(rows)), x=xr.Variable("station", list(columns)))
    stations = cells.drop_vars(["x", "y", "crs"], errors="ignore").transpose(..., "station").copy()
    for variable in stations.variables.values():
        variable.attrs.pop("grid_mapping", None)
    return stations.assign_coords(
        station=list(places),
        latitude=("station", [latitude for latitude, _ in places.values()]),
        longitude=("station", [longitude for _, longitude in places.values()]),
    )
