"""`bbox` says where a forecast is wanted, and does not change it."""

import numpy as np
import pytest
import xarray as xr
from generated import drifting_grid, grid_of, stormy_stations
from made_up import placed

import rainahead
from rainahead.models.grid.extrapolation import Extrapolation
from rainahead.report.tables import rows_where

BOX = (7.5, 46.8, 7.7, 46.9)


@pytest.fixture(scope="module")
def radar():
    return placed(drifting_grid(40, (48, 64), velocity=(1, 2)))


@pytest.mark.parametrize("name", ["extrapolation", "lagrangian"])
@pytest.mark.parametrize("output", [None, "streamed.zarr"])
def test_a_forecast_for_a_box_is_that_part_of_the_whole(radar, name, output, tmp_path):
    box = rainahead.read(radar, bbox=BOX)
    made = rainahead.forecast(radar, name, lead="30min", bbox=BOX, output=output and tmp_path / output)
    whole = rainahead.forecast(radar, name, lead="30min")
    assert made["rain"].shape[1:] == box["rain"].shape[1:] != whole["rain"].shape[1:]
    xr.testing.assert_allclose(made["rain"], whole["rain"].sel(y=box["y"], x=box["x"]))
    assert made["rain"].notnull().all()


def test_a_box_is_scored_with_the_rain_that_blows_into_it(radar):
    options = {"lead": "30min", "cases": 3}
    scores, cut = (
        rows_where(table, model="extrapolation").set_index("score")["value"]
        for table in (
            rainahead.verify(radar, "extrapolation", bbox=BOX, **options),
            rainahead.verify(rainahead.read(radar, bbox=BOX), "extrapolation", **options),
        )
    )
    assert scores["cells"] == cut["cells"]
    assert scores["missing_share"] == 0 and cut["missing_share"] > 0.3


def test_training_learns_from_the_box_and_is_scored_like_verify(radar):
    model = rainahead.train(radar, "convgru", steps=1, lead="10min", channels=4, bbox=BOX)
    box = rainahead.read(radar, bbox=BOX)
    west, _, east, _ = model.provenance.fitted_on[0].place.degrees
    assert (west, east) == pytest.approx(BOX[::2], abs=0.02)
    rows = {(row["model"], row["score"]): row["value"] for row in model.provenance.scores}
    assert rows["extrapolation", "missing_share"] == 0
    assert rows["convgru", "cells"] % box["rain"][0].size == 0


def test_only_a_margin_is_read_and_it_goes_round_the_globe(monkeypatch):
    shapes, predict = [], Extrapolation.predict
    monkeypatch.setattr(
        Extrapolation,
        "predict",
        lambda own, w, r: shapes.append(w.values["rain"].shape) or predict(own, w, r),
    )
    rain = np.broadcast_to(np.arange(1440, dtype=np.float32) / 100, (5, 8, 1440))
    globe = grid_of(rain, step="1h").assign_coords(
        y=("y", 1 - 0.25 * np.arange(8), {"units": "degrees_north"}),
        x=("x", -180 + 0.25 * np.arange(1440), {"units": "degrees_east"}),
    )
    made = rainahead.forecast(globe, "extrapolation", lead="1h", bbox=(179.5, -1, -179.5, 1), raw=True)
    assert made["x"].values.tolist() == [179.5, 179.75, -180, -179.75, -179.5]
    np.testing.assert_allclose(made["rain"][0, 4], [14.38, 14.39, 0, 0.01, 0.02], atol=1e-3)
    assert 600 < shapes[0][-1] < 700


@pytest.mark.parametrize("verb", [rainahead.forecast, rainahead.verify, rainahead.train])
def test_a_box_is_refused_at_stations_and_off_the_grid(radar, verb):
    with pytest.raises(rainahead.RainaheadError, match="`bbox`"):
        verb(stormy_stations(2), "persistence", bbox=BOX)
    with pytest.raises(rainahead.RainaheadError, match="no cell lies in"):
        verb(radar, "persistence", bbox=(0, 0, 1, 1))


def test_files_that_share_only_the_box_are_cut_to_it_with_a_note(radar):
    older, newer = radar.isel(time=slice(3), x=slice(8, None)), radar.isel(time=slice(3, 6))
    made = rainahead.forecast([older, newer], "persistence", bbox=BOX)
    np.testing.assert_array_equal(made["rain"][0], rainahead.read(newer, bbox=BOX)["rain"][-1])
    assert "only the box was read" in made.attrs["notes"]
