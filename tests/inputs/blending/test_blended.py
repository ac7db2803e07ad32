"""The rain here is made up, so these tests show that the method works, and nothing of its skill."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import drifting_grid, grid_of, stormy_stations
from scipy.ndimage import gaussian_filter

import rainahead
from rainahead import RainaheadError
from rainahead.cli import main
from rainahead.data.background import USUAL_FREQUENCY

HOUR = pd.Timedelta("1h")
START = pd.Timestamp("2021-06-01")
ISSUED = START + 8 * HOUR
SIDE, CELL_M = 48, 4000.0


def weather(seed, hours=22):
    """Showers that stand still, and come and go within about an hour."""
    noise = gaussian_filter(
        np.random.default_rng(seed).standard_normal((4 * hours + 1, SIDE, SIDE)), (3, 3, 3)
    )
    return (4 * (noise / noise.std() - 1)).clip(0).astype(np.float32)


def run_of(rain, *, start=START, hours=21, east=0, factor=1.0):
    first = (start - START) // HOUR
    means = rain[1:].reshape(-1, 4, SIDE, SIDE).mean(axis=1)[first : first + hours]
    run = grid_of(np.roll(means, east, axis=2) * factor, step="1h", start=start + HOUR, cell_m=CELL_M)
    return run.assign_coords(forecast_reference_time=start.as_unit("ns"))


RAIN = weather(0)


@pytest.fixture(scope="module")
def radar():
    return grid_of(RAIN, step="15min", start=START, cell_m=CELL_M)


def made(radar, **options):
    asked = {"at": ISSUED, "lead": "6h", "every": "1h", "variables": ["rain_probability", "rain_mean"]}
    return rainahead.forecast(radar, **asked | options)


def brier(forecast, radar):
    """Of the leads from 2 hours on."""
    came = radar["rain"].sel(time=forecast["time"]).values >= 0.5
    return np.square(forecast["rain_probability"].values[0] - came)[1:].mean()


@pytest.fixture(scope="module")
def alone(radar):
    return made(radar)


def test_a_good_model_earns_weight_though_it_is_displaced_and_too_wet(radar, alone):
    blend = made(radar, nwp=run_of(RAIN, east=5, factor=4))
    assert brier(blend, radar) < 0.6 * brier(alone, radar)
    assert "moved by 20 km and 0 minutes" in blend.attrs["notes"]
    unbiased = made(radar, nwp=run_of(RAIN))
    assert float(blend["rain_mean"].sum()) == pytest.approx(float(unbiased["rain_mean"].sum()), rel=0.15)


def test_a_useless_model_earns_little(radar, alone):
    blend = made(radar, nwp=run_of(weather(1)))
    assert brier(blend, radar) < 1.03 * brier(alone, radar)
    assert "little weight" in blend.attrs["notes"]


def test_an_untried_model_is_never_taken_as_sure(radar):
    blend = made(radar, nwp=run_of(RAIN * 0 + 3, start=ISSUED), nwp_delay="0min")
    assert "modest weight" in blend.attrs["notes"]
    assert 0.1 < blend["rain_probability"][0, -1].mean() < 0.7


def test_the_blend_starts_as_the_nowcast_and_makes_no_jump(radar):
    asked = {"every": "15min", "lead": "12h"}
    blend, own = (
        made(radar, nwp=nwp, **asked)["rain_probability"][0] for nwp in (run_of(RAIN, hours=16), None)
    )
    assert np.abs(blend - own)[0].mean() < 0.02
    assert np.abs(blend.diff("time")).mean(("y", "x")).max() < 0.1
    np.testing.assert_allclose(blend[-1], own[-1], atol=1e-5)  # the run has ended


def test_the_model_fills_in_beyond_the_radar(radar):
    half = radar.copy(deep=True)
    half["rain"][:, :, 16:] = np.nan
    assert made(half)["rain_mean"][0, :, -1].isnull().all()
    beyond = made(half, nwp=run_of(RAIN)).isel(x=slice(32, None))
    came = radar["rain"].sel(time=beyond["time"], x=beyond["x"])
    assert np.corrcoef(beyond["rain_mean"].values.ravel(), came.values.ravel())[0, 1] > 0.5


def test_without_a_model_late_leads_are_the_recent_climate(radar):
    chances = made(radar, lead="12h", every="12h")["rain_probability"][0, 0]
    recent = (radar["rain"].sel(time=slice(None, ISSUED)) >= 0.5).mean()
    assert USUAL_FREQUENCY[2] < chances.min() < chances.max() < recent


def test_a_longer_lead_changes_no_shorter_one(radar, alone):
    short = made(radar, lead="2h")
    np.testing.assert_allclose(short["rain_probability"], alone["rain_probability"][:, :2], atol=1e-6)


def test_it_takes_the_newest_run_that_was_out(radar):
    runs = [run_of(RAIN, start=ISSUED - hours * HOUR, hours=12) for hours in (6, 3, 0)]
    assert "run of 2021-06-01 05:00" in made(radar, nwp=runs, lead="1h").attrs["notes"]
    assert "run of 2021-06-01 02:00" in made(radar, nwp=runs, lead="1h", nwp_delay="4h").attrs["notes"]


def test_an_ensemble_counts_by_all_its_members(radar):
    good, poor = run_of(RAIN), run_of(weather(1))
    both = good.assign(rain=good["rain"].expand_dims(realization=[0, 1]).copy())
    both["rain"][0] = poor["rain"]
    scores = [brier(made(radar, nwp=run), radar) for run in (good, both, poor)]
    assert scores[0] < scores[1] < 0.9 * scores[2]


def test_a_stale_or_missing_run_leaves_the_nowcast_and_says_so(radar, alone, tmp_path):
    for nwp, cause in ((run_of(RAIN, hours=7), "has run out"), (tmp_path, "no run")):
        forecast = made(radar, nwp=nwp)
        assert "nowcast alone" in forecast.attrs["notes"]
        assert cause in forecast.attrs["notes"]
        np.testing.assert_array_equal(forecast["rain_mean"], alone["rain_mean"])


def test_what_cannot_be_blended_is_refused(radar, tmp_path):
    run = run_of(RAIN)
    for record, options, cause in [
        (radar, {"nwp": tmp_path / "typo"}, "does not exist"),
        (radar, {"nwp": radar}, "when its run began"),
        (radar, {"nwp": run.assign_coords(x=run["x"] + 1e6), "at": ISSUED}, "does not reach the radar"),
        (radar, {"nwp_delay": "1h"}, "Give those too"),
        (drifting_grid(), {"nwp": run, "model": "extrapolation"}, "Use a lagrangian"),
        (stormy_stations(days=2), {"nwp": run, "model": "persistence"}, "holds stations"),
    ]:
        with pytest.raises(RainaheadError, match=cause):
            rainahead.forecast(record, **options)


def test_verify_scores_the_blend_that_forecast_gives_and_sees_no_later_run_or_radar(radar, alone):
    """`forecast` is given nothing that came later, and `verify` everything."""
    runs = [run_of(weather(1)), run_of(RAIN, start=ISSUED - HOUR / 2)]
    blend = made(radar.sel(time=slice(None, ISSUED)), nwp=runs[0])
    scores = rainahead.verify(radar, at=ISSUED, lead="6h", every="1h", nwp=runs, raw=True, thresholds=0.5)
    for label, forecast in (("lagrangian+nwp", blend), ("lagrangian", alone)):
        own = scores[scores["model"] == label].query("score == 'brier' and lead not in ('all', '1h')")
        assert own.query("season == 'all'")["value"].mean() == pytest.approx(brier(forecast, radar), rel=1e-4)


def test_places_get_the_same_blend(radar):
    placed, run = (
        own.assign_coords(
            y=("y", 50 - np.arange(SIDE) * 0.036, {"units": "degrees_north"}),
            x=("x", 8 + np.arange(SIDE) * 0.056, {"units": "degrees_east"}),
        )
        for own in (radar, run_of(RAIN))
    )
    point = (float(placed["y"][20]), float(placed["x"][30]))
    series = made(placed, nwp=run, variables="rain_mean", places={"town": point})["rain_mean"]
    np.testing.assert_allclose(series[:, 0], made(placed, nwp=run)["rain_mean"][:, 20, 30], rtol=1e-4)


def test_the_command_the_watcher_and_the_test_of_rules_blend_alike(radar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    radar.sel(time=slice(ISSUED - 2 * HOUR, ISSUED)).to_netcdf("radar.nc")
    (tmp_path / "runs").mkdir()
    run_of(RAIN).to_netcdf("runs/run.nc")
    (tmp_path / "runs" / "half-written.grib2").write_bytes(b"GRIB\0\0\0\2")
    coming = RAIN[35:39].sum(axis=0) * (RAIN[26:32].sum(axis=0) == 0)
    cell = [int(place) for place in np.unravel_index(coming.argmax(), coming.shape)]
    (tmp_path / "watch.toml").write_text(
        '[[source]]\nfiles = "radar.nc"\nnwp = "runs"\nlead = "90min"\n'
        f'[[alert]]\nname = "town"\ncell = {cell}\ntotal_mm = 1\nprobability = 0.3'
    )
    with pytest.raises(SystemExit, match="0"):
        main(["forecast", "radar.nc", "--nwp", "runs", "--lead", "90min", "-o", "own.nc"])
    folder = rainahead.watch("watch.toml", replay=True)
    with xr.open_dataset("own.nc") as own, xr.open_dataset(max(folder.glob("forecast_*.nc"))) as live:
        assert "Blended with" in live.attrs["notes"]
        np.testing.assert_allclose(live["rain"], own["rain"], atol=0.02)
    labels = [label for _, label, *_ in rainahead.verify_rules("watch.toml").attrs["messages"]]
    assert (
        labels.count("lagrangian+nwp") == len(list(folder.glob("alerts/*.xml"))) > labels.count("lagrangian")
    )
