"""A grid's forecast at places."""

import xarray as xr

from rainahead.data.points import Points, cell_at, format_point, parse_points


def at_points(forecast: xr.Dataset, points: Points) -> xr.Dataset:
    """The cells that hold the points, as a forecast with one station for each."""
    places = parse_points(points)
    rows, columns = zip(*(cell_at(forecast, place) for place in places), strict=True)
    cells = forecast.isel(y=xr.Variable("station", list(rows)), x=xr.Variable("station", list(columns)))
    stations = cells.drop_vars(["x", "y", "crs"], errors="ignore").transpose(..., "station").copy()
    for variable in stations.variables.values():
        variable.attrs.pop("grid_mapping", None)
    return stations.assign_coords(
        station=[format_point(*place) for place in places],
        latitude=("station", [latitude for latitude, _ in places]),
        longitude=("station", [longitude for _, longitude in places]),
    )
