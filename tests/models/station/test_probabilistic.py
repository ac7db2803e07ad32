"""What every station model with probabilities promises."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import stormy_stations
from hypothesis import given, settings
from hypothesis import strategies as st

import rainahead
from rainahead.data.request import make_request
from rainahead.data.windows import cases_at, cut_windows
from rainahead.models.registry import model_class
from rainahead.models.station.distribution import LEVELS, Distribution, log_odds

RECORD = stormy_stations(days=50, step="15min")
OTHER = stormy_stations(days=6, stations=2, step="15min", start="2022-06-01", seed=1)
SETTINGS = {"boosted": {"steps": 25}, "stacked": {"steps": 15, "partners": "lstm,two-step,persistence"}}


@pytest.fixture(scope="module", params=["boosted", "climatology", "pwv-threshold", "stacked"])
def model(request):
    kind = model_class(request.param)
    parts = [RECORD.isel(time=slice(1800))], [RECORD.isel(time=slice(1800, 2800))]
    return kind.fit(*parts, kind.settings_type.parse(lead="2h", **SETTINGS.get(request.param, {})))


def predict(model, record=OTHER, **options):
    windows = cut_windows(record, cases_at(record, record["time"].values[120::12]), model.needs)
    return model.predict(windows, make_request(record, **options))


def test_chances_fall_with_the_threshold_and_rise_with_the_lead(model):
    predicted = predict(model, every="15min", thresholds=[0.05, 0.3, 0.5, 3, 7.7, 30, 5000], members=3)
    assert len(predicted.data_vars) == 8
    for name, values in predicted.items():
        assert np.isfinite(values).all()
        assert values.diff("lead").min() >= -1e-6, name
    for quantity in ("total", "peak"):
        chances = predicted[f"{quantity}_probability"]
        assert chances.diff(f"{quantity}_threshold").max() <= 0
        assert chances[-1].max() < 1e-4 < chances[0].max() <= 1


def test_a_lead_is_the_same_whatever_else_is_asked(model):
    every_step = predict(model, every="15min")
    for lead in ("15min", "45min", "2h"):
        alone = predict(model, lead=lead, every=lead, variables="peak,peak_probability")
        xr.testing.assert_allclose(alone, every_step[list(alone)].sel(lead=alone["lead"]))


def test_the_peak_is_at_least_the_mean_rate(model):
    predicted = predict(model, lead="1h", thresholds=[0.5, 2])
    assert (predicted["peak"] >= predicted["total"] - 1e-5).all()
    assert (predicted["peak_probability"].values >= predicted["total_probability"].values - 1e-6).all()


def test_members_follow_the_probabilities_and_the_mean(model):
    predicted = predict(model, variables="total_mean", thresholds=[0.7], members=1000)
    members = predicted["total_members"]
    assert np.abs((members >= 0.7).mean("realization") - predicted["total_probability"][0]).max() < 0.07
    assert float(members.mean()) == pytest.approx(float(predicted["total_mean"].mean()), rel=0.05)


def test_a_saved_model_forecasts_the_same(model, tmp_path):
    for _ in range(2):
        model.save(tmp_path / "model")
    xr.testing.assert_identical(predict(rainahead.load(tmp_path / "model")), predict(model))


def test_base_rate_is_the_training_frequency(model):
    hourly = RECORD["rain"].isel(time=slice(2800)).rolling(time=4).mean().dropna("time")
    rate = model.base_rate("total", 0.5, pd.Timedelta("1h"))
    assert rate == pytest.approx(float((hourly >= 0.5).mean()), abs=0.002)
    assert np.isnan(model.base_rate("total", 0.5, pd.Timedelta("9h")))


def test_thresholds_that_few_storms_reached_are_flagged(model):
    assert "Beyond the verified range" in predict(model, thresholds=[60]).attrs["notes"]


def test_what_was_not_learned_is_refused(model):
    with pytest.raises(rainahead.RainaheadError, match="at most 2h"):
        rainahead.forecast(OTHER, model, lead="3h")
    with pytest.raises(rainahead.RainaheadError, match="but no rain"):
        rainahead.forecast(OTHER, model, variables="rain")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=10, max_size=10), st.floats(0.01, 0.99))
def test_an_amount_is_reached_exactly_when_its_chance_makes_the_cut(chances, cut):
    curve = Distribution.of("total", log_odds([chances]))
    amount = curve.amount_at(np.array([cut]))[0]
    thresholds = np.geomspace(0.1, 500, 50)
    chance = curve.probability(thresholds)[:, 0]
    assert (chance[thresholds < amount * 0.999] >= cut - 1e-9).all()
    assert (chance[thresholds > amount * 1.001] <= cut + 1e-9).all()


def test_the_curve_recovers_a_known_distribution():
    """Log-logistic with median 3 and shape 3, whose mean is known."""
    curve = Distribution.of("total", log_odds([1 / (1 + (LEVELS["total"] / 3) ** 3)]))
    assert curve.probability([7.0])[0, 0] == pytest.approx(1 / (1 + (7 / 3) ** 3))
    assert curve.amount_at(np.array([0.5]))[0] == pytest.approx(3)
    assert curve.mean()[0] == pytest.approx(np.pi / np.sin(np.pi / 3), rel=0.005)
