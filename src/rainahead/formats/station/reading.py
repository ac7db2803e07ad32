"""Station files and objects as one record."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.observations import Observations, make_observations, step_of
from rainahead.data.times import HOUR
from rainahead.formats.options import ReadOptions


def read_stations(sources: Sequence[Path | pd.DataFrame | xr.Dataset], options: ReadOptions) -> Observations:
    source = sources[0]
    if isinstance(source, xr.Dataset):
        return make_observations(source)
    table = source.copy() if isinstance(source, pd.DataFrame) else pd.read_csv(source)
    table.index = pd.DatetimeIndex(pd.to_datetime(table.pop("time"), utc=True)).tz_localize(None)
    table["temperature_c"] += 273.15
    table["pressure_hpa"] *= 100
    if "wind_direction_deg" in table:
        direction = np.radians(table.pop("wind_direction_deg"))
        table["wind_u"] = -table["wind_speed_ms"] * np.sin(direction)
        table["wind_v"] = -table["wind_speed_ms"] * np.cos(direction)
    table = table.rename(
        columns={"rain_rate_max_mmh": "rain_peak_mmh", "wind_u": "wind_u_", "wind_v": "wind_v_"}
    )
    table.columns = [name.rsplit("_", 1)[0] for name in table.columns]
    name = source.name.split(".")[0] if isinstance(source, Path) else "station"
    record = make_observations(table.to_xarray().expand_dims(station=[name]))
    record["rain"].values *= HOUR / step_of(record)
    place = {key: getattr(options, key) for key in ("latitude", "longitude", "height")}
    return record.assign_coords({k: ("station", [v]) for k, v in place.items() if v is not None})
