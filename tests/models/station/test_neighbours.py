"""A network of gauges: what a station sees of the others, and what boosted makes of it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import gauge_network

import rainahead
from rainahead.data.geometry import KM_PER_DEGREE
from rainahead.data.neighbourhood import MOST_NEIGHBOURS, neighbourhoods_of
from rainahead.data.windows import cases_at, cut_windows
from rainahead.models.station.neighbours import neighbour_features

RECORD = gauge_network(days=20)
UNSEEN = gauge_network(days=5, start="2022-06-01", seed=1)
NEEDS = rainahead.Needs(kind="station", history=12, least_history=1, neighbours=pd.Timedelta("3h"))
# Rain is on its way across the network.
ISSUED = UNSEEN.indexes["time"][200:][(UNSEEN["rain"][200:] > 0).mean("station").values.argmax()]


@pytest.fixture(scope="module")
def model():
    return rainahead.train(RECORD, lead="1h", targets="total", steps=30, most_cases=6000, folds=2)


def skill(model, record):
    scores = rainahead.verify(record, {"own": model}, variables="total", thresholds=0.5, cases=150)
    rows = scores.query("model == 'own' and score == 'brier_skill' and lead == season == 'all'")
    return rows["value"].item()


def unplaced(record):
    return record.drop_vars(["latitude", "longitude"])


def test_neighbours_warn_of_rain_in_a_network_that_was_never_seen(model):
    assert skill(model, UNSEEN) > skill(model, unplaced(UNSEEN)) + 0.1


def test_they_still_do_when_half_the_reports_are_lost(model):
    is_lost = np.random.default_rng(0).random((10, UNSEEN.sizes["station"])).repeat(48, axis=0) < 0.5
    patchy = UNSEEN.assign(rain=UNSEEN["rain"].where(~is_lost))
    assert skill(model, patchy) > skill(model, unplaced(patchy)) + 0.05


def test_neighbours_stand_in_for_a_gauge_that_stopped(model):
    record = UNSEEN.sel(time=slice(None, ISSUED)).copy(deep=True)
    whole = rainahead.forecast(record, model)
    wettest = int(whole["total_mean"][0].argmax("station"))
    record["rain"][-20:, wettest] = np.nan
    made = rainahead.forecast(record, model).isel(station=wettest)
    assert set(whole["inputs"].values) == {"rain, neighbours"}
    assert made["inputs"] == "neighbours"
    assert made["total_probability"][0, 0] > 0.5


def test_a_station_whose_neighbours_all_stopped_is_forecast_as_if_alone(model):
    record = UNSEEN.sel(time=slice(None, ISSUED)).copy(deep=True)
    record["rain"][-2:, 1:] = np.nan
    alone = rainahead.forecast(record.isel(station=[0]), model)
    xr.testing.assert_equal(rainahead.forecast(record, model).isel(station=[0]), alone)


def test_a_picked_station_keeps_its_neighbours(model, tmp_path):
    path = tmp_path / "network.nc"
    rainahead.prepare(UNSEEN, output=path)
    picked = rainahead.forecast(path, model, at=ISSUED, station="s3")
    xr.testing.assert_allclose(picked, rainahead.forecast(UNSEEN, model, at=ISSUED).sel(station=["S3"]))
    assert picked["inputs"].item() == "rain, neighbours"
    scores = rainahead.verify(path, model, station="S3", cases=40, output=tmp_path / "report")
    assert scores.attrs["cases"]["scored"] == 40


def test_without_a_gauge_the_neighbours_rain_is_withheld_too(model):
    record = UNSEEN.assign_coords(borrowed_rain=1)
    windows = cut_windows(record, cases_at(record, record["time"].values[-1:]), model.needs)
    assert not windows.neighbours


@pytest.mark.parametrize(("record", "options"), [(RECORD, {"neighbours": False}), (unplaced(RECORD), {})])
def test_a_model_does_without_them_if_told_to_or_if_places_are_unknown(record, options):
    own = rainahead.train(record, lead="1h", targets="total", steps=1, most_cases=1000, **options)
    assert own.needs.neighbours is None


def test_rules_are_tested_on_the_forecasts_that_the_watcher_makes(model, tmp_path):
    """The rule names one station, and both must still see the others."""
    hours = UNSEEN.sel(time=slice(ISSUED - pd.Timedelta("3h"), ISSUED + pd.Timedelta("2h")))
    station = str(hours["rain"].sum("time").idxmax().item())
    rainahead.prepare(hours, output=tmp_path / "network.nc")
    model.save(tmp_path / "own")
    config = tmp_path / "watch.toml"
    config.write_text(
        f'[[source]]\nfiles = "network.nc"\nmodel = "own"\n'
        f'[[alert]]\nname = "Drain"\nstation = "{station}"\ntotal_mm = 0.5\nprobability = 0.5\n'
    )
    chances = pd.Series(
        {
            at: rainahead.forecast(hours, model, at=at, thresholds=0.5)["total_probability"]
            .sel(station=station)
            .item()
            for at in hours.indexes["time"][3:14]
        }
    )
    sent = [own for own in rainahead.verify_rules(config).attrs["messages"] if own.model == "own"]
    assert sent[0].issued == chances.index[chances >= 0.5][0]
    assert not hours["rain"].sel(station=station, time=sent[0].issued)


@pytest.mark.parametrize("toward", [1, 1j, -1 - 1j])
def test_the_motion_points_the_way_that_the_rain_goes(toward):
    record = gauge_network(days=2, stations=30, toward=toward)
    windows = cut_windows(record, cases_at(record, record["time"].values[20::10]), NEEDS)
    found = neighbour_features(windows)
    motion = (found["motion_east_120"] + 1j * found["motion_north_120"])[found["within_18_wet"] > 0.2]
    assert abs(np.angle(motion.mean() / toward, deg=True)) < 20


def test_a_late_gauge_is_late_at_the_neighbours_too():
    late = UNSEEN.assign_coords(late_steps_of_rain=1)
    rain = cut_windows(late, cases_at(late, late["time"].values[-1:]), NEEDS).neighbours["rain"]
    assert np.isnan(rain[:, -1]).all() and np.isfinite(rain[:, -2, 0]).all()


def places(latitude, longitude):
    return xr.Dataset(
        coords={"latitude": ("station", np.array(latitude)), "longitude": ("station", np.array(longitude))}
    )


def test_offsets_hold_across_the_date_line_and_leave_out_the_far_and_the_unplaced():
    found = neighbourhoods_of(places([60, 60.1, 65, np.nan], [179.9, -179.9, 179.9, 0]))
    assert found.stations[:2].tolist() == [[1], [0]]
    assert found.offsets_km[0, 0] == pytest.approx(0.1 * KM_PER_DEGREE * (1 + 1j), rel=0.01)
    assert np.isnan(found.offsets_km[2:]).all()
    assert neighbourhoods_of(places([60, 65], [0, 0])) is None


def test_a_dense_network_is_sampled_far_out_as_well_as_next_door():
    north, east = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 2000))
    offsets = neighbourhoods_of(places(north, east)).offsets_km[np.hypot(north, east).argmin()]
    assert len(set(offsets)) == MOST_NEIGHBOURS
    assert np.abs(offsets).min() < 3 and (np.abs(offsets) > 40).sum() >= 4
