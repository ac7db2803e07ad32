import numpy as np
import pandas as pd
import pytest
from generated import stormy_stations

import rainahead
from rainahead.models.resolve import SHIPPED

RECORD = stormy_stations(days=2, step="10min", start="2025-06-01")
HOURLY = {"lead": "1h", "thresholds": 0.5}


def steady(step, rain):
    record = stormy_stations(days=2, step=step, start="2025-06-01")
    values = {
        "rain": rain,
        "pwv": 35,
        "temperature": 290,
        "pressure": 100_000,
        "humidity": 95 if rain else 40,
    }
    return record.assign({name: record[name] * 0 + value for name, value in values.items()})


def test_it_is_small_and_never_saw_the_demo():
    assert sum(file.stat().st_size for file in (SHIPPED / "boosted").iterdir()) < 3e6
    fitted_on = rainahead.load("boosted").provenance.fitted_on
    blocks = [block for own in fitted_on if own.place.station == "tucson" for block in own.blocks]
    assert blocks
    assert all(
        last < pd.Timestamp("2017-07-01") or first > pd.Timestamp("2017-09-01") for first, last in blocks
    )


def test_the_default_forecast_is_of_totals():
    forecast = rainahead.forecast(RECORD)
    assert list(forecast) == ["total", "total_mean", "total_probability"]
    assert (
        forecast["forecast_period"].values.tolist()
        == pd.to_timedelta(["1h", "2h"]).as_unit("ns").values.tolist()
    )
    assert "gives no peak" in forecast.attrs["notes"]
    with pytest.raises(rainahead.RainaheadError, match="but no peak"):
        rainahead.forecast(RECORD, variables="peak")


@pytest.mark.parametrize("step", ["1min", "5min", "6min", "10min", "15min", "20min", "30min", "1h"])
def test_steady_weather_goes_on_at_any_step(step):
    assert rainahead.forecast(steady(step, 0), **HOURLY)["total_probability"].item() < 0.05
    wet = rainahead.forecast(steady(step, 3), every=step, raw=True, **HOURLY)
    assert wet["total_probability"][0, -1] > 0.75
    assert 1.5 < wet["total_mean"][-1] < 5
    assert (np.diff(wet["total_mean"], axis=0, prepend=0) > 0).all()


@pytest.mark.parametrize(
    "inputs", [["rain"], ["pwv"], ["rain", "temperature"], ["pwv", "humidity", "temperature"]]
)
def test_it_runs_on_few_sensors_with_no_position_and_a_short_history(inputs):
    record = RECORD[inputs].drop_vars(["latitude", "longitude", "height"]).isel(time=slice(-9, None))
    forecast = rainahead.forecast(record)
    assert set(forecast["inputs"].item().split(", ")) == set(inputs)
    assert np.isfinite(forecast["total_probability"]).all()


def test_data_without_any_of_its_inputs_is_refused():
    with pytest.raises(rainahead.RainaheadError, match="none of this model's inputs"):
        rainahead.forecast(RECORD[["pwv"]].rename(pwv="ozone"))


def test_borrowed_rain_is_no_input():
    assert "rain" not in rainahead.forecast(RECORD.assign_coords(borrowed_rain=1))["inputs"].item()


def test_a_station_gets_the_same_forecast_among_others():
    network = stormy_stations(days=2, stations=50, start="2025-06-01")
    alone = rainahead.forecast(network.isel(station=[17]))["total_probability"]
    np.testing.assert_allclose(rainahead.forecast(network)["total_probability"][..., 17:18], alone, rtol=1e-5)


def test_its_own_frequency_is_no_reference_for_skill_elsewhere():
    assert np.isnan(rainahead.load("boosted").base_rate("total", 0.5, pd.Timedelta("1h")))
