import numpy as np
import pytest
from made_up import BERN, grid_forecast, station_forecast

from rainahead.report.summary import summarise


def test_a_grid_says_how_much_where_and_what_is_unknown():
    forecast = grid_forecast("degrees", scale=0, variables="rain", members=0)
    forecast["rain"][3, :16, 2:] = 1
    forecast["rain"][3, 10, 20] = 42
    assert summarise(forecast.assign_attrs(notes="One.\nTwo.")).splitlines() == [
        "Forecast by made-up, issued 2021-06-01 00:15 UTC.",
        "At 00:25 (+10min): rain stays under 0.1 mm/h in the forecast area; no forecast for 5% of the grid.",
        "At 00:35 (+20min): rain of 0.1 mm/h or more on 50% of the forecast area, up to 42 mm/h "
        "near 46.95 N, 7.45 E; no forecast for 5% of the grid.",
        "Note: One.",
        "Note: Two.",
    ]


def test_a_point_tells_rain_dry_and_unknown_apart():
    forecast = grid_forecast(variables="rain", members=0)
    forecast["rain"][:, 10, 20] = [0, 3, 5.5, np.nan]
    assert (
        "dry from 00:15 to 00:20; rain from 00:20 to 00:30, up to 5.5 mm/h; no forecast from 00:30 to 00:35."
    ) in summarise(forecast, point=BERN)


@pytest.mark.parametrize("variables", [None, "rain", "rain_probability", "total_members", "peak_mean"])
@pytest.mark.parametrize("point", [None, BERN])
def test_not_seen_is_never_dry(variables, point):
    words = summarise(grid_forecast(variables=variables, members=0) * np.nan, point=point)
    assert "no forecast" in words
    assert not any(word in words for word in ("dry", "under", "nan", "%"))


def test_stations_give_amounts_chances_and_inputs():
    forecast = station_forecast(["Lyngby\x1b"], thresholds=[3]).assign_coords(
        inputs=("station", ["rain, pwv"])
    )
    assert summarise(forecast).splitlines()[1:3] == [
        "Lyngby  (inputs: rain, pwv):",
        "  By 00:30 (+1h): total 2.0 mm (expected value 2.0); chance of at least 3 mm: 33%.",
    ]


def test_of_many_stations_the_wettest_are_told():
    lines = summarise(
        station_forecast([f"S{number}" for number in range(30)], variables="total")
    ).splitlines()
    assert lines[1] == "S29:"
    assert "20 wettest of 30" in lines[-1]
