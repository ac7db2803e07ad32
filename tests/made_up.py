"""Generated forecasts that hold every kind of variable, without running a model."""

import numpy as np
import pandas as pd
import pyproj
from generated import drifting_grid, stormy_stations

from rainahead.data.forecast import make_forecast, predictions
from rainahead.data.quantities import from_rates
from rainahead.data.request import make_request

UTM = "EPSG:32632"
POLAR = "+proj=stere +lat_0=90 +lat_ts=60 +lon_0=10 +ellps=WGS84"
BERN = (46.951083, 7.438632)


def placed(record, place=UTM):
    """With Bern in the cell at row 10 and column 20. `place` is a projection, or "degrees"."""
    rows, columns = np.arange(record.sizes["y"]) - 10, np.arange(record.sizes["x"]) - 20
    if place == "degrees":
        return record.assign_coords(
            y=("y", 46.95 - 0.1 * rows, {"units": "degrees_north"}),
            x=("x", 7.45 + 0.1 * columns, {"units": "degrees_east"}),
        )
    x, y = np.round(pyproj.Transformer.from_crs(4326, place, always_xy=True).transform(*BERN[::-1]), -2)
    return record.assign_coords(
        y=("y", y - 1000.0 * rows, record["y"].attrs),
        x=("x", x + 1000.0 * columns, record["x"].attrs),
        crs=((), 0, pyproj.CRS(place).to_cf()),
    )


def forecast_from(record, outcomes, **options):
    """A forecast from the end of `record`, out of rates of shape (member, case, step, ...)."""
    request = make_request(record, lead=outcomes.shape[2] * pd.Timedelta(record.attrs["step"]), **options)
    arrays = {}
    for name in request.variables:
        quantity, _, role = name.partition("_")
        if name == "motion":
            arrays["motion_u"], arrays["motion_v"] = (np.full(outcomes[0, :, 0].shape, v) for v in (3.0, 4.0))
            continue
        values = from_rates(quantity, outcomes, request, axis=2)
        chances = [(values >= limit).mean(0) + 0 * values[0] for limit in request.thresholds[quantity]]
        roles = {"": values[0], "mean": values.mean(0), "members": values, "probability": np.stack(chances)}
        arrays[name] = roles[role]
    issued = pd.Timestamp(record["time"].values[-1])
    return make_forecast(predictions(arrays, request), record, issue_time=issued, model="made-up")


def grid_forecast(place=UTM, *, scale=1.0, **options):
    """Four leads and three members; the first two columns are not seen."""
    whole = drifting_grid(8)
    whole = whole if place is None else placed(whole, place)
    rain = whole["rain"].values[4:] * scale
    rain[..., :2] = np.nan
    members = np.stack([rain * factor for factor in (1, 0.5, 3)])[:, None]
    return forecast_from(whole.isel(time=slice(4)), members, **{"members": 3} | options)


def station_forecast(names=("Lyngby", "Zürich"), **options):
    """Station n has 2 (n + 1) mm/h throughout in its first member; the others have none and twice that."""
    record = stormy_stations(1, len(names)).assign_coords(station=list(names))
    rates = np.tile(2.0 * np.arange(1, len(names) + 1)[:, None], 4)
    return forecast_from(record, np.stack([rates, 0 * rates, 2 * rates]), **options)
