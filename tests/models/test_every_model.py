"""What holds for every registered model."""

import numpy as np
import pytest
import xarray as xr
from fitted_models import GRID_MODELS, fitted, record_for
from generated import drifting_grid, drifting_rain, grid_of

import rainahead
from rainahead.models.registry import model_names


@pytest.mark.parametrize("name", model_names())
def test_a_saved_model_forecasts_the_same(name, tmp_path):
    fitted(name).save(tmp_path)
    xr.testing.assert_identical(
        *(rainahead.forecast(record_for(name), model, members=2) for model in (tmp_path, fitted(name)))
    )


def edited(where, value, *, base=None):
    rain = drifting_rain(6, (24, 28)) if base is None else np.full((6, 24, 28), base, np.float32)
    rain[where] = value
    return grid_of(rain)


AWKWARD = {
    "all dry": edited(..., 0),
    "wet, wet, dry": edited(-1, 0),
    "dry, dry, wet": edited(slice(-1), 0),
    "edge column only": edited((..., -1), 5, base=0),
    "uniform": edited(..., 3),
    "holes": edited((slice(None), slice(5, 9), slice(10, 15)), np.nan),
    "clutter": edited((slice(None), 7, 7), 2700),
    "newest frame unseen": edited(-1, np.nan),
    "a stamp absent": drifting_grid(6, (24, 28)).drop_isel(time=4),
    **{
        f"{rows}x{columns}": drifting_grid(6, (rows, columns))
        for rows, columns in [(1, 1), (2, 3), (1, 50), (12, 200), (31, 7)]
    },
}


@pytest.mark.parametrize("name", GRID_MODELS)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_grids_give_a_valid_forecast(name, case):
    record = AWKWARD[case]
    made = rainahead.forecast(record, fitted(name), lead="15min", members=2)
    assert made["rain"].shape == (3, *record["rain"].shape[1:])
    if name != "extrapolation":  # which knows nothing of what flows in
        assert made["rain"].notnull().mean() > 0.9
    assert made["rain"][0].notnull().any()
    for variable in made.data_vars.values():
        assert not (variable < 0).any()
        assert not np.isinf(variable).any()
    if "rain_probability" in made:
        assert not (made["rain_probability"] > 1).any()
        assert not (made["rain_probability"].diff("rain_threshold") > 0).any()


@pytest.mark.parametrize("name", GRID_MODELS[1:])
def test_clutter_is_removed_before_the_model_and_noted(name):
    ring = drifting_rain(6, (24, 28))[:, 6:9, 6:9]
    clean = edited((slice(None), 7, 7), (ring.sum(axis=(1, 2)) - ring[:, 1, 1]) / 8)
    made, expected = (
        rainahead.forecast(one, fitted(name), lead="15min") for one in (AWKWARD["clutter"], clean)
    )
    xr.testing.assert_allclose(made, expected, atol=1e-3)
    assert "Removed clutter from up to 1 of the cells" in made.attrs["notes"]
    assert "clutter" not in expected.attrs.get("notes", "")


@pytest.mark.parametrize("name", GRID_MODELS[1:])
def test_too_little_history_is_refused(name):
    with pytest.raises(rainahead.RainaheadError, match="Too little history"):
        rainahead.forecast(drifting_grid(1, (24, 28)), fitted(name), lead="15min")


def test_a_model_that_needs_the_gauge_does_not_use_one_that_was_withheld():
    with pytest.raises(rainahead.RainaheadError, match="needs the gauge"):
        rainahead.forecast(record_for("lstm"), fitted("lstm"), no_gauge=True)
