"""Faulty gauge values go, real cloudbursts stay, and no verdict looks ahead."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rainahead
from rainahead.alerts.rule import Rule
from rainahead.alerts.target import locate
from rainahead.data.observations import make_observations, notes_of
from rainahead.data.windows import cases_at, cut_windows
from rainahead.inputs.gauge_faults import with_gauges_cleaned

NEEDS = rainahead.Needs(kind="station", variables=("rain",), history=6, least_history=1)


def gauges(mm, *, km=1.0, step="10min", **others):
    """In a row from south to north, `km` apart."""
    mm = np.asarray(mm, float).reshape(len(mm), -1)
    coords = {
        "time": pd.date_range("2021-06-01", periods=len(mm), freq=step),
        "station": [f"G{number}" for number in range(mm.shape[1])],
        "latitude": ("station", 45 + km / 111.2 * np.arange(mm.shape[1])),
        "longitude": ("station", np.full(mm.shape[1], 7.0)),
    }
    values = {"rain": mm * (pd.Timedelta("1h") / pd.Timedelta(step)), **others}
    variables = {name: (("time", "station"), np.reshape(own, mm.shape)) for name, own in values.items()}
    return make_observations(xr.Dataset(variables, coords))


def removed(record):
    return np.isnan(with_gauges_cleaned(record)["rain"].values) & record["rain"].notnull().values


def steady_rain(steps=36, count=6):
    return np.random.default_rng(0).uniform(0.5, 1.5, (steps, count))


def test_a_spike_is_doubtful_and_never_has_fallen(tmp_path):
    times = pd.date_range("2021-06-01", periods=288, freq="10min", tz="UTC")
    table = pd.DataFrame({"time": times, "humidity_pct": 50, "rain_mm": [0] * 287 + [50]})
    table.to_csv(tmp_path / "in.csv", index=False)
    assert "doubtful" in rainahead.forecast(tmp_path / "in.csv", "persistence").attrs["notes"]
    sent = {}
    for raw in ("false", "true"):
        (tmp_path / "watch.toml").write_text(
            f'[[source]]\nfiles = "in.csv"\nmodel = "persistence"\nlead = "1h"\nraw = {raw}\n'
            '[[alert]]\nname = "Sewer"\ntotal_mm = 30\nwindow = "1h"\n'
        )
        sent[raw] = rainahead.verify_rules(tmp_path / "watch.toml").attrs["messages"]
    assert sent["true"] and not sent["false"]


@pytest.mark.parametrize("after", [[], [0, 0], [50, 50, 0]], ids=["newest", "alone", "repeated"])
def test_a_spike_stays_out(after):
    mm = np.array([0] * 12 + [50] + after)
    assert (removed(gauges(mm))[:, 0] == (mm == 50)).all()


@pytest.mark.parametrize(
    "record",
    [
        gauges([0, 0, 2, 0, 50]),
        gauges([0, 0, 0, 0, 50], temperature=[300, 300, 300, 299, 297]),
        gauges([0, 0, 0, 0, 50], humidity=[50, 50, 50, 50, 70]),
        gauges([[0, 0], [0, 0], [0, 3], [50, 0]], km=20),
        gauges([[3, 11, 2, 1, 0], [4, 29, 1, 2, 0], [2, 25, 3, 1, 1]], km=1.5),
        gauges([0, 0, 0, 15]),
        gauges([0, 0, 0, 50], step="1h"),
    ],
    ids=["own rain", "cooling", "moistening", "neighbour", "rain around", "small", "hourly"],
)
def test_a_cloudburst_that_anything_supports_is_not_delayed(record):
    assert with_gauges_cleaned(record).identical(record)


@pytest.mark.parametrize(("minutes", "is_kept"), [([5] * 10, True), ([0] * 9 + [50], False)])
def test_rain_over_many_rows_of_a_step_is_no_glitch(minutes, is_kept):
    times = pd.date_range("2021-06-01T00:01", periods=130, freq="min", tz="UTC")
    table = pd.DataFrame({"time": times, "rain_mm": [0] * 120 + minutes})
    assert np.isfinite(rainahead.clean(table, step="10min")["rain"].values[-1, 0]) == is_kept


@pytest.mark.parametrize("after", [0, 2])
def test_a_spike_beside_a_blank_minute_has_not_fallen_unless_rain_follows(after):
    times = pd.date_range("2021-06-01T00:01", periods=140, freq="min", tz="UTC")
    table = pd.DataFrame({"time": times, "rain_mm": [0] * 124 + [np.nan, 50] + [0] * 4 + [after] * 10})
    record = with_gauges_cleaned(rainahead.read(table, step="10min"))
    target = locate(Rule.parse(name="Sewer", total_mm=30, window="1h"), record)
    fallen = [target.unplaced(record, at).sum() / 6 for at in record.indexes["time"][-2:]]
    assert fallen == [0, 50 if after else 0]


def test_a_cloudburst_out_of_nowhere_counts_from_the_next_step():
    record = with_gauges_cleaned(gauges([0] * 8 + [40, 15, 0]))
    seen = cut_windows(record, cases_at(record, record["time"].values[8:10]), NEEDS).values["rain"] / 6
    np.testing.assert_allclose(seen[:, -2:], [[0, np.nan], [40, 15]])
    target = locate(Rule.parse(name="Sewer", total_mm=30, window="20min"), record)
    np.testing.assert_allclose(
        [target.past(record, at)[:, 0] / 6 for at in record.indexes["time"][8:10]], seen[:, -2:]
    )


def test_rain_that_close_neighbours_lack_goes_but_not_where_they_are_far():
    mm = np.zeros((12, 6))
    mm[4:8, 2] = [4, 5, 6, 3]
    assert (removed(gauges(mm, km=0.5)) == (mm > 0)).all()
    assert not removed(gauges(mm, km=4)).any()


def test_a_stuck_gauge_is_left_out_until_it_moves():
    assert removed(gauges([1, 2] + [6] * 8 + [3]))[:, 0].tolist() == [False] * 8 + [True] * 2 + [False]
    assert removed(gauges([0.2] * 100))[:, 0].argmax() == 72
    assert not removed(gauges([0.2] * 30 + [0] * 200)).any()


def test_zeros_are_false_only_while_it_rains_around():
    mm = np.vstack([steady_rain(), np.zeros((24, 6))])
    mm[:, 2] = 0
    found = removed(gauges(mm, km=0.5))
    assert found[2:36, 2].all()
    assert not found[42:].any()
    assert found.sum() == found[:, 2].sum()
    assert "at G2 that are false zeros" in notes_of(with_gauges_cleaned(gauges(mm, km=0.5)))[0]
    assert not removed(gauges(mm, km=10)).any()
    assert not removed(gauges(mm, km=0)).any()


def test_clean_judges_a_picked_gauge_by_its_neighbours_as_a_forecast_does(tmp_path):
    mm = steady_rain()
    mm[:, 2] = 0
    rainahead.prepare(gauges(mm, km=0.5), tmp_path / "network.nc")
    picked = rainahead.clean(tmp_path / "network.nc", station="G2")
    assert picked["station"].values.tolist() == ["G2"]
    assert picked["rain"][2:].isnull().all()


def test_a_blocked_gauge_is_left_out_but_not_its_heavy_rain():
    mm = steady_rain()
    mm[:, 2] *= 0.1
    mm[-1, 2] = 8
    found = removed(gauges(mm, km=0.5))
    assert found[12:-1, 2].all()
    assert not found[-1].any()


@pytest.mark.parametrize("seed", range(4))
def test_a_hindcast_sees_what_a_forecast_would_have(seed):
    random = np.random.default_rng(seed)
    mm = random.gamma(0.3, 2, (60, 1)) * random.choice([0, 0.1, 1, 1, 1], 7) * random.uniform(0.5, 2, (60, 7))
    mm[random.random(mm.shape) < 0.04] = 40
    mm[random.random(mm.shape) < 0.05] = np.nan
    mm[:20] = 0
    mm[10, 0], mm[11] = 45, 20
    record = gauges(mm, km=0.7).drop_isel(time=[30, 41, 42])
    whole = with_gauges_cleaned(record)
    assert removed(record).any()
    for end in range(1, record.sizes["time"]):
        cases = cases_at(record, record["time"].values[end : end + 1])
        known = with_gauges_cleaned(record.isel(time=slice(end + 1)))
        np.testing.assert_array_equal(
            *(cut_windows(own, cases, NEEDS).values["rain"] for own in (whole, known))
        )
