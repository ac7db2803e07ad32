"""What a receiver borrows: weather from stations nearby, and a training target from a gauge or radar."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.geometry import is_geographic, projection_of
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.windows import BORROWED_RAIN
from rainahead.formats.options import ReadOptions
from rainahead.formats.reading import read_record, read_records
from rainahead.formats.station.derived import fill
from rainahead.formats.station.merging import Merged
from rainahead.formats.station.objects import record_as_readings
from rainahead.formats.station.readings import RAIN_FORMS, Borrowing, Readings
from rainahead.formats.writers.place import cell_edges
from rainahead.physics.water_vapour import LAPSE_K_PER_M, pressure_above_pa, standard_temperature_k
from rainahead.runtime.errors import RainaheadError

WEATHER_RANGE_KM, GAUGE_RANGE_KM = 100, 25
_NEAREST = 4
# The rain of the first step fell before the first stamp.
_RUN_UP = pd.Timedelta(hours=1)
_WEATHER = ("temperature", "pressure", "humidity", "wind_speed", "wind_u", "wind_v")
_OWN = {
    "latitude",
    "longitude",
    "height",
    "station",
    "step",
    "weather",
    "weather_height",
    "target",
    "start",
    "end",
}


def borrow_weather(merged: Merged, places: pd.DataFrame, options: ReadOptions, notes: list[str]) -> None:
    """Fill what the stations lack with their neighbours' mean, weighted by inverse squared distance."""
    reading = _for_neighbours(options, height=options.weather_height, units=options.units or "mm")
    records = read_records(options.weather, reading)
    if any(kind_of(record) == "grid" or not set(_WEATHER) & set(record) for record in records):
        raise RainaheadError(
            "--weather takes stations with pressure, temperature, humidity or wind. Give such files."
        )
    # The newest value at or before each stamp, while it is less than the neighbour's step old.
    held = [
        r.reindex(time=merged.times, method="ffill", tolerance=step_of(r) - pd.Timedelta(1)) for r in records
    ]
    distances = _distances_km(places, records)
    rises = np.concatenate([_rises_m(places, record) for record in records], axis=1)
    weights = np.where(distances > WEATHER_RANGE_KM, 0, np.fmax(distances, 0.1) ** -2.0)
    if np.isnan(distances).any():
        weights[np.isnan(distances).any(axis=1)] = 1
        notes.append("Took the neighbours of --weather to be equally near, as not all positions are known.")
    if not weights.any():
        raise RainaheadError(
            f"The nearest station of --weather is {distances.min():.0f} km away. "
            f"Give one within {WEATHER_RANGE_KM} km."
        )
    if alone := int((~weights.any(axis=1)).sum()):
        notes.append(
            f"{alone} stations have no neighbour within {WEATHER_RANGE_KM} km, and borrow no weather."
        )
    theirs = {
        name: _side_by_side(held, name) for name in _WEATHER if any(name in record for record in records)
    }
    lent = {name: np.full((len(merged.times), len(places)), np.nan) for name in theirs}
    for number, height in enumerate(places["height"].fillna(places["ellipsoidal_height"])):
        near = np.argsort(-weights[number], kind="stable")[:_NEAREST]
        moved = _moved_up(
            {name: values[:, near] for name, values in theirs.items()}, rises[number, near], height
        )
        for name, values in moved.items():
            lent[name][:, number] = (
                np.nan_to_num(values) @ weights[number, near] / (~np.isnan(values) @ weights[number, near])
            )
    if not any(np.isfinite(values).any() for values in lent.values()):
        raise RainaheadError(
            "The files of --weather cover none of the station's times. Check their period and --timezone."
        )
    for name, values in lent.items():
        fill(merged.values, name, values)
    notes.append(f"Took missing {', '.join(lent)} from neighbours, corrected for height.")


def with_target(parts: list[Readings], places: pd.DataFrame, options: ReadOptions) -> list[Readings]:
    """The stations' own rain gives way to that of the nearest gauge, or of the cell above."""
    first, last = (
        min(part.rows["time"].min() for part in parts),
        max(part.rows["time"].max() for part in parts),
    )
    record = read_record(options.target, _for_neighbours(options, step=options.step)).sel(
        time=slice(first - _RUN_UP, last)
    )
    if "rain" not in record or not record.sizes["time"]:
        raise RainaheadError("--target has no rain in the station's period. Check its files and --timezone.")
    rain = record[[name for name in ("rain", "rain_peak") if name in record]]
    chosen, note = (_cells_above if kind_of(record) == "grid" else _nearest_gauges)(rain, places)
    target = record_as_readings(
        chosen.reset_coords(drop=True).assign_coords(station=list(places.index)).assign_attrs(record.attrs)
    )
    target.attrs[BORROWED_RAIN] = 1
    own = [
        replace(part, rows=part.rows.drop(columns=[*RAIN_FORMS, "rain_peak"], errors="ignore"))
        for part in parts
    ]
    return [*own, replace(target, source="--target", notes=[note, *target.notes])]


def _for_neighbours(options: ReadOptions, **own: Any) -> Borrowing:
    shared = {name: getattr(options, name) for name in options.model_fields_set - _OWN}
    return Borrowing.parse(**shared | own)


def _coordinate(record: Observations, name: str) -> np.ndarray:
    return (
        record[name].values.astype(np.float64)
        if name in record.coords
        else np.full(record.sizes["station"], np.nan)
    )


def _side_by_side(records: list[Observations], name: str) -> np.ndarray:
    return np.hstack(
        [
            r[name].values if name in r else np.full((r.sizes["time"], r.sizes["station"]), np.nan)
            for r in records
        ]
    )


def _distances_km(places: pd.DataFrame, records: list[Observations]) -> np.ndarray:
    """(station, neighbour); NaN where a position is unknown."""
    north, east = (np.radians(places[name].to_numpy())[:, None] for name in ("latitude", "longitude"))
    their_north, their_east = (
        np.radians(np.concatenate([_coordinate(record, name) for record in records]))
        for name in ("latitude", "longitude")
    )
    cosine = np.sin(north) * np.sin(their_north) + np.cos(north) * np.cos(their_north) * np.cos(
        east - their_east
    )
    return 6371 * np.arccos(np.clip(cosine, -1, 1))


def _rises_m(places: pd.DataFrame, record: Observations) -> np.ndarray:
    """How far each station lies above each neighbour. Ellipsoid and sea level are up to 12 hPa apart."""
    theirs = _coordinate(record, "height")
    is_ellipsoidal = "height" in record.coords and record["height"].attrs.get("above") == "ellipsoid"
    ours = places["ellipsoidal_height" if is_ellipsoidal else "height"].to_numpy()
    if np.isnan(theirs).all() or (is_ellipsoidal and np.isnan(ours).all()):
        raise RainaheadError(
            "--weather needs each neighbour's height above sea level. "
            "Give --weather-height for one neighbour, "
            "or a column `height` in a table of several."
        )
    if np.isnan(ours).all():
        raise RainaheadError("--weather needs the station's own height above sea level. Give --height.")
    return ours[:, None] - theirs


def _moved_up(values: dict[str, np.ndarray], rise_m: np.ndarray, height_m: float) -> dict[str, np.ndarray]:
    """Humidity and wind are taken as they are."""
    temperature = values.get("temperature", np.nan) - LAPSE_K_PER_M * rise_m
    if "temperature" in values:
        values["temperature"] = temperature
    if "pressure" in values:
        top = np.where(np.isnan(temperature), standard_temperature_k(height_m), temperature)
        values["pressure"] = pressure_above_pa(values["pressure"], rise_m=rise_m, top_temperature_k=top)
    return values


def _nearest_gauges(rain: Observations, places: pd.DataFrame) -> tuple[xr.Dataset, str]:
    distances = _distances_km(places, [rain])
    if rain.sizes["station"] > 1 and np.isnan(distances).all():
        raise RainaheadError(
            "--target holds several gauges, and picking the nearest needs their latitude and longitude, "
            "and the station's. Give those, or one gauge."
        )
    if np.isnan(distances).all():
        return rain.isel(station=[0] * len(places)), f"The target is the rain of {rain['station'].values[0]}."
    distances = np.nan_to_num(distances, nan=np.inf)
    nearest, is_near = distances.argmin(axis=1), distances.min(axis=1) <= GAUGE_RANGE_KM
    if not is_near.any():
        raise RainaheadError(
            f"The nearest gauge of --target is {distances.min():.0f} km away. "
            f"Give one within {GAUGE_RANGE_KM} km."
        )
    note = f"The target is the rain of {rain['station'].values[nearest[0]]}, {distances.min():.1f} km away."
    if len(places) > 1:
        note = f"The target is the rain of the nearest gauge; {(~is_near).sum()} stations have none in range."
    return rain.isel(station=nearest).where(xr.DataArray(is_near, dims="station")), note


def _cells_above(rain: Observations, places: pd.DataFrame) -> tuple[xr.Dataset, str]:
    import pyproj

    if (projection := projection_of(rain)) is None:
        raise RainaheadError("The grid of --target does not say where it lies. Give one with a projection.")
    if places[["latitude", "longitude"]].isna().any(axis=1).all():
        raise RainaheadError(
            "Finding the cell of --target needs the station's position. Give --latitude and --longitude."
        )
    to_grid = pyproj.Transformer.from_crs(4326, projection, always_xy=True)
    x, y = to_grid.transform(places["longitude"].to_numpy(), places["latitude"].to_numpy())
    x_edges, y_edges = cell_edges(rain)
    if is_geographic(rain):
        x = x_edges[0] + (x - x_edges[0]) % 360
    cells = {"x": np.digitize(x, x_edges) - 1, "y": np.digitize(y, y_edges) - 1}
    inside = np.all([(index >= 0) & (index < rain.sizes[axis]) for axis, index in cells.items()], axis=0)
    if not inside.any():
        raise RainaheadError(
            "The station lies outside the grid of --target. Check --latitude and --longitude."
        )
    picked = rain.isel(
        {axis: xr.DataArray(np.where(inside, index, 0), dims="station") for axis, index in cells.items()}
    )
    outside = f" {(~inside).sum()} stations lie outside the grid." if not inside.all() else ""
    return picked.where(
        xr.DataArray(inside, dims="station")
    ), f"The target is the rain of the cell above.{outside}"
