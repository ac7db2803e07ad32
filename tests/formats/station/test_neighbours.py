"""Pressure at the right height, borrowed weather and borrowed targets."""

import numpy as np
import pandas as pd
import pytest
from generated import grid_of

import rainahead
from rainahead import RainaheadError

PLACE = {"latitude": 45, "longitude": 7, "height": 1000}


@pytest.fixture
def receiver(logged):
    return logged("10min", 12, ztd_mm=2200.0)


def test_sea_level_pressure_is_converted_or_refused(logged):
    table = logged("10min", 3, temp_c=8.5, **{"Sea level pressure (hPa)": 1013.25})
    np.testing.assert_allclose(rainahead.read(table, height=1000)["pressure"], 89_875, atol=10)
    assert set(rainahead.read(table)) == {"temperature"}
    with pytest.raises(RainaheadError, match="--height"):
        rainahead.read(table.assign(ztd_mm=2200.0), latitude=45)


def test_sea_level_pressure_under_a_plain_name_is_noticed(logged):
    table = logged("10min", 3, temp_c=8.5, pressure_hpa=1013.25)
    with pytest.raises(RainaheadError, match="--column sea_level_pressure"):
        rainahead.read(table, **PLACE)
    record = rainahead.read(table, column="sea_level_pressure=pressure_hpa", **PLACE)
    np.testing.assert_allclose(record["pressure"], 89_875, atol=10)


def test_water_vapour_asks_for_the_position(receiver):
    with pytest.raises(RainaheadError, match="--latitude"):
        rainahead.read(receiver.assign(temp_c=5.0, pressure_hpa=900.0))


def test_weather_comes_from_a_neighbour_corrected_for_height(receiver, logged):
    valley = logged("10min", 12, temp_c=15.0, pressure_hpa=1013.25, rain=1.0)
    record = rainahead.read(receiver, weather=valley, weather_height=0, **PLACE)
    own = rainahead.read(receiver.assign(temp_c=8.5, pressure_hpa=898.75), **PLACE)
    np.testing.assert_allclose(record["pwv"], own["pwv"], atol=0.03)
    assert "rain" not in record
    with pytest.raises(RainaheadError, match="--weather-height"):
        rainahead.read(receiver, weather=valley, **PLACE)


def test_slower_weather_is_held_and_never_interpolated(receiver, logged):
    record = rainahead.read(receiver, weather=logged("30min", temp_c=[0.0, 10.0], height=1000), **PLACE)
    expected = [np.nan] * 2 + [0] * 3 + [10] * 3 + [np.nan] * 4
    np.testing.assert_allclose(record["temperature"][:, 0] - 273.15, expected, atol=1e-4)


def test_nearer_neighbours_count_more_and_far_ones_not_at_all(receiver, logged):
    def neighbour(name, latitude, temperature):
        return logged("10min", 12, station=name, lat=latitude, lon=7, height=1000, temp_c=temperature)

    table = pd.concat([neighbour("a", 45.1, 10.0), neighbour("b", 44.8, 20.0), neighbour("c", 47, 40.0)])
    np.testing.assert_allclose(
        rainahead.read(receiver, weather=table, **PLACE)["temperature"], 285.15, atol=0.01
    )
    with pytest.raises(RainaheadError, match="222 km"):
        rainahead.read(receiver, weather=table[table["station"] == "c"], **PLACE)


def test_the_target_comes_from_the_nearest_gauge(receiver, logged, tmp_path):
    gauges = pd.concat(
        logged("1min", 200, station=name, lat=latitude, lon=7, rain_mm=amount)
        for name, latitude, amount in (("far", 45.2, 0.5), ("near", 45.01, 0.1))
    )
    rainahead.prepare(receiver.assign(rain=7.0), tmp_path / "a.csv", target=gauges, **PLACE)
    record = rainahead.read(tmp_path / "a.csv")
    assert (record.attrs["borrowed_rain"], record.sizes["time"]) == (1, 12)
    np.testing.assert_allclose(record["rain"], 6, rtol=1e-5)
    with pytest.raises(RainaheadError, match="km away"):
        rainahead.read(receiver, target=gauges, latitude=50, longitude=7)


def test_the_target_comes_from_the_cell_above(receiver):
    rain = np.zeros((30, 3, 4))
    rain[:, 2, 1] = np.arange(30)
    radar = grid_of(rain, start="2024-06-01").assign_coords(
        y=("y", [45.2, 45.1, 45.0], {"units": "degrees_north"}),
        x=("x", [6.9, 7.0, 7.1, 7.2], {"units": "degrees_east"}),
    )
    record = rainahead.read(receiver, target=radar, **PLACE)
    np.testing.assert_allclose(record["rain"][:, 0], np.arange(12) * 2 + 1.5)
    with pytest.raises(RainaheadError, match="outside the grid"):
        rainahead.read(receiver, target=radar, latitude=7, longitude=45)
