import os
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from generated import gauge_network, stormy_stations
from live_scenes import Rounds, Site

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


def after_a_season(days, scale):
    """The same two days, ending in a shower, after so many days of rain that is so much heavier."""
    record = stormy_stations(days=92, step="15min", start="2025-01-01")[["rain"]].copy(deep=True)
    record["rain"][:-192] *= scale
    record["rain"][-192:] = 0
    record["rain"][-3:, 0] = [2, 6, 12]
    return rainahead.forecast(
        record.isel(time=slice(-192 - 96 * days, None)), lead="1h", thresholds=10, raw=True
    )


def test_the_local_climate_counts_for_more_as_the_record_grows():
    def chances(scale):
        return [after_a_season(days, scale)["total_probability"].item() for days in (0, 3, 90)]

    (none, little, light), (same, some, heavy) = chances(0.2), chances(2)
    assert none == same
    assert heavy > 2 * light
    assert abs(some - little) < heavy - light


def test_a_short_record_is_noted():
    assert "middling climate" in after_a_season(3, 1).attrs["notes"]
    assert "climate" not in after_a_season(40, 1).attrs.get("notes", "")


def test_verify_sees_the_climate_that_a_forecast_would():
    record = stormy_stations(days=100, start="2025-01-01")
    at = record.indexes["time"][-60:-3][record["rain"][-60:-3].values.argmax()]
    chance = rainahead.forecast(record, at=at, lead="1h", thresholds=5)["total_probability"].item()
    came = record["rain"].sel(time=slice(at + pd.Timedelta("1min"), at + pd.Timedelta("1h"))).mean() >= 5
    scores = rainahead.verify(record, at=at, lead="1h", variables="total", thresholds=5)
    brier = scores.query("model == 'boosted' and score == 'brier' and lead == season == 'all'")["value"]
    assert brier.item() == pytest.approx((chance - bool(came)) ** 2, rel=1e-4)


def test_the_watcher_reads_the_days_that_the_climate_takes(tmp_path, monkeypatch):
    site = Site(tmp_path)
    site.config.write_text('[[source]]\nfiles = "incoming"\n')
    rain = stormy_stations(days=40, start=site.time(0) - pd.Timedelta("40D"))["rain"][:, 0].to_series()
    for month, own in rain.groupby(rain.index.strftime("%Y%m")):
        table = own.round(2).rename("rain_mmh").tz_localize("UTC")
        table.to_csv(path := site.incoming / f"log_{month}.csv")
        os.utime(path, (own.index[-1].timestamp(),) * 2)
    with closing(Rounds(site, monkeypatch)) as rounds:
        rounds.at(-6)
        (feed,) = rounds.watcher.feeds.values()
        watched = feed.view.forecast["total_mean"].sel(time=rain.index[-1] + pd.Timedelta("1h"))
    assert watched.item() == pytest.approx(
        rainahead.forecast(site.incoming)["total_mean"][0].item(), rel=1e-5
    )


def test_it_sees_rain_coming_through_a_network():
    def skill(record):
        scores = rainahead.verify(record, lead="1h", variables="total", thresholds=0.5, cases=150)
        rows = scores.query("model == 'boosted' and score == 'brier_skill' and lead == season == 'all'")
        return rows["value"].item()

    network = gauge_network(days=4, stations=20, toward=-1j, start="2025-06-01")
    assert skill(network) > skill(network.drop_vars("latitude")) + 0.1


def test_its_members_may_burst_after_a_dry_hour():
    record = gauge_network(days=2, start="2025-06-01")
    at = record["rain"][20:].mean("station").idxmax().values - np.timedelta64(45, "m")
    first, both = (
        rainahead.forecast(record, at=at, members=500)["total_members"].transpose("time", ...).values
    )
    assert (both[first == 0] >= 5).any()


def test_a_station_gets_the_same_forecast_among_others_that_are_far_away():
    network = stormy_stations(days=2, stations=50, start="2025-06-01")
    network = network.assign_coords(latitude=("station", np.arange(50.0)))
    alone = rainahead.forecast(network.isel(station=[17]))["total_probability"]
    np.testing.assert_allclose(rainahead.forecast(network)["total_probability"][..., 17:18], alone, rtol=1e-5)


def test_its_own_frequency_is_no_reference_for_skill_elsewhere():
    assert np.isnan(rainahead.load("boosted").base_rate("total", 0.5, pd.Timedelta("1h")))
