"""Weather models made from the rain that came. They test a way of blending, and prove no skill."""

import cv2
import numpy as np
import pandas as pd

from rainahead.data.geometry import cell_size_km, mean_side_km
from rainahead.data.observations import make_observations

HOUR = np.timedelta64(1, "h")
CELLS = 3
"""Of the radar, along each side of a model's cell."""
QUALITIES = {
    "good": {"factor": 1.2},
    "displaced and late": {"factor": 0.7, "km_south_east": (-15, 25), "hours_late": 1},
    "useless": {},
}
_WANDER_KM, _WANDER_SCALE_KM, _NOISE, _NOISE_SCALE_KM = 8.0, 60.0, 0.6, 20.0
_KEPT_PER_HOUR = 0.7


def simulated_run(record, start, hours, quality, *, other_start):
    """Hourly means from `start`. All have errors of place and intensity that change from hour to hour.

    The useless one shows the rain from `other_start`, turned half round.
    """
    errors = QUALITIES[quality]
    random = np.random.default_rng(pd.Timestamp(start).value)
    origin = other_start if quality == "useless" else start - errors.get("hours_late", 0) * HOUR
    fields = np.stack([_hourly_mean(record, origin + hour * HOUR) for hour in range(1, hours + 1)])
    fields = fields[:, ::-1, ::-1] if quality == "useless" else fields
    km = CELLS * mean_side_km(cell_size_km(record))
    shape = fields.shape[1:]
    rows, columns = np.indices(shape, np.float32)
    south, east = np.array(errors.get("km_south_east", (0, 0)), np.float32) / km
    scales = (_WANDER_SCALE_KM, _WANDER_SCALE_KM, _NOISE_SCALE_KM)
    state, made = None, []
    for field in fields:
        fresh = np.stack([_smooth_noise(shape, scale / km, random) for scale in scales])
        state = fresh if state is None else _KEPT_PER_HOUR * state + (1 - _KEPT_PER_HOUR**2) ** 0.5 * fresh
        down, across = state[:2] * np.float32(_WANDER_KM / km)
        moved = cv2.remap(field.copy(), columns + across - east, rows + down - south, cv2.INTER_LINEAR)
        made.append(moved * errors.get("factor", 1) * np.exp(_NOISE * state[2] - _NOISE**2 / 2))
    middles = {axis: slice(CELLS // 2, CELLS * side, CELLS) for axis, side in zip("yx", shape, strict=True)}
    layout = record.drop_dims("time").isel(middles).assign_coords(time=start + np.arange(1, hours + 1) * HOUR)
    run = make_observations(
        layout.assign(rain=(("time", "y", "x"), np.float32(made))), step=pd.Timedelta("1h")
    )
    return run.assign_coords(forecast_reference_time=start)


def _hourly_mean(record, end):
    rain = record["rain"].sel(time=slice(end - HOUR + np.timedelta64(1, "s"), end)).values
    mean = np.nansum(rain, axis=0) / np.isfinite(rain).sum(axis=0).clip(1)
    rows, columns = (side // CELLS for side in mean.shape)
    return np.float32(
        mean[: rows * CELLS, : columns * CELLS].reshape(rows, CELLS, columns, CELLS).mean(axis=(1, 3))
    )


def _smooth_noise(shape, cells, random):
    noise = cv2.GaussianBlur(random.standard_normal(shape, np.float32), (0, 0), cells / 2)
    return noise / np.sqrt(np.mean(noise**2))
