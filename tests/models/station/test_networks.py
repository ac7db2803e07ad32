from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from generated import stormy_stations

import rainahead
from rainahead.data.windows import cases_at, cut_windows
from rainahead.models.station.forest import fit_forest
from rainahead.models.station.lstm import LSTM, LSTMSettings
from rainahead.models.station.stacked import Stacked, StackedSettings

RECORD = stormy_stations(days=50)
LATER = stormy_stations(days=20, start="2022-06-01", seed=1)
SENSORS = ("temperature", "pwv")


@pytest.fixture(scope="module")
def lstm():
    return LSTM.fit([RECORD], [], LSTMSettings.parse(lead="2h", steps=100, batch=64))


def test_the_lstm_learns_the_generated_link(lstm):
    scores = rainahead.verify(LATER, [lstm]).query("model == 'lstm' and score == 'r2' and season == 'all'")
    assert set(scores["quantity"]) == {"total", "peak"}
    assert scores["value"].min() > 0.25


def test_it_has_the_papers_shape_and_history(lstm):
    memory = lstm.network.memory
    assert (memory.num_layers, memory.hidden_size, memory.dropout) == (2, 32, 0.2)
    assert lstm.needs.history == timedelta(hours=12)
    assert lstm.encoding.scales["pwv"].offset == pytest.approx(float(RECORD["pwv"].mean()))
    assert lstm.encoding.scales["pwv"].size == pytest.approx(float(RECORD["pwv"].std()), rel=1e-4)


def test_amounts_never_fall_with_the_lead_and_survive_a_gap(lstm):
    gappy = LATER.drop_isel(time=[-2, -5])
    forecast = rainahead.forecast(gappy, lstm, every="30min")
    for quantity in ("total", "peak"):
        assert (np.diff(forecast[quantity], axis=0, prepend=0) >= 0).all()


def test_rain_that_was_not_seen_is_not_dry(lstm):
    def inputs(rain):
        record = LATER.assign(
            rain=xr.full_like(LATER["rain"], 0).where(LATER["time"] != LATER["time"][-3], rain)
        )
        return lstm.encoding.inputs(
            cut_windows(record, cases_at(record, record["time"].values[-1:]), lstm.needs)
        )

    assert not np.array_equal(inputs(np.nan), inputs(0))


def test_the_forest_hands_on_estimates_for_weeks_it_never_saw():
    noise = np.random.default_rng(0).gamma(1, size=RECORD["rain"].shape).astype(np.float32)
    record = RECORD.assign(rain=RECORD["rain"].copy(data=noise))
    forest, (held_out,) = fit_forest([record], SENSORS, trees=8, depth=20, folds=3, seed=0)
    assert np.corrcoef(forest.estimate_record(record).ravel(), noise.ravel())[0, 1] > 0.5
    assert abs(np.corrcoef(held_out.ravel(), noise.ravel())[0, 1]) < 0.1
    needs = LSTM.fit([record], [], LSTMSettings.parse(steps=1)).needs
    windows = cut_windows(record, cases_at(record, record["time"].values[-1:]), needs)
    np.testing.assert_array_equal(forest.estimate(windows)[0], forest.estimate_record(record)[-24:, 0])


def test_the_papers_settings_train_a_two_step_model_with_no_gauge(tmp_path):
    config = Path(__file__).parents[3] / "examples" / "lamma.toml"
    model = rainahead.train(RECORD, config=config, steps=20, trees=4)
    assert (model.name, model.needs.history) == ("two-step", timedelta(hours=8))
    model.save(tmp_path / "model")
    forecast = rainahead.forecast(LATER.drop_vars("rain"), tmp_path / "model")
    xr.testing.assert_identical(forecast, rainahead.forecast(LATER, model))
    assert list(forecast) == ["peak"]


def test_two_steps_of_data_are_refused():
    with pytest.raises(rainahead.RainaheadError, match="30min and 1h"):
        LSTM.fit([RECORD, stormy_stations(step="1h")], [], LSTMSettings())


def test_the_blend_goes_on_without_the_models_that_lack_inputs():
    settings = StackedSettings.parse(
        lead="1h", steps=4, targets="total", partners="persistence,pwv-threshold"
    )
    model = Stacked.fit([RECORD], [LATER], settings)
    assert len(model.models) == 3
    blind = LATER.drop_vars(["rain", "pwv"])
    forecast = rainahead.forecast(blind, model)
    xr.testing.assert_allclose(forecast, rainahead.forecast(blind, model.boosted))
    assert "without persistence, pwv-threshold" in forecast.attrs["notes"]
