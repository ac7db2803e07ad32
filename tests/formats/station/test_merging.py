"""Rain in its three forms, and logs at different paces on one step."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import rainahead
from rainahead import RainaheadError

PLACE = {"latitude": 43.8, "longitude": 11.2, "height": 60}
seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)
paces = st.sampled_from(["5s", "30s", "1min", "2min", "5min", "10min", "30min"])


def showers(every, seed, hours=6):
    times = pd.date_range(
        "2024-06-01", periods=pd.Timedelta(hours=hours) // pd.Timedelta(every) + 1, freq=every
    )[1:]
    random = np.random.default_rng(seed)
    tips = random.poisson(0.3, len(times)) * (np.sin(np.arange(len(times)) * 20 / len(times)) > 0)
    return pd.DataFrame({"time": times, "rain_mm": 0.2 * tips, "temp_c": random.normal(20, 1, len(times))})


@seeded
@given(paces, st.integers(0, 999))
def test_amounts_rates_and_counters_give_the_same_rain(every, seed):
    table = showers(every, seed)
    table.loc[0, "rain_mm"] = 0
    amounts = rainahead.read(table)
    assert amounts["rain"].mean().item() * 6 == pytest.approx(table["rain_mm"].sum(), rel=1e-5)
    per_hour = pd.Timedelta("1h") / pd.Timedelta(every)
    rates = rainahead.read(table.assign(rain_mm=table["rain_mm"] * per_hour), column="rain=rain_mm:mm/h")
    np.testing.assert_allclose(rates["rain"], amounts["rain"], rtol=1e-5)
    dry = table.index[table["rain_mm"] == 0]
    counted = table["rain_mm"].groupby(table.index >= dry[len(dry) // 2]).cumsum()
    counter = rainahead.read(table.assign(rain_mm=counted), column="rain=rain_mm:mm:counter")
    np.testing.assert_allclose(counter["rain"][1:], amounts["rain"][1:], rtol=1e-5, atol=1e-6)


@seeded
@given(paces, paces, st.integers(0, 999), st.integers(6, 11))
def test_nothing_after_a_stamp_enters_its_values(weather_pace, delay_pace, seed, half_hours):
    random = np.random.default_rng(seed)
    weather = showers(weather_pace, seed).assign(qfe_hpa=1000.0).sample(frac=0.97, random_state=seed)
    delays = showers(delay_pace, seed)[["time"]].assign(ztd_mm=lambda t: random.normal(2400, 5, len(t)))
    cut = pd.Timestamp("2024-06-01") + half_hours * pd.Timedelta("30min")
    changed = [weather.copy(), delays.copy()]
    for table in changed:
        table.loc[table["time"] > cut, table.columns[1:]] += 1
    before, after = (rainahead.read(tables, **PLACE) for tables in ([weather, delays], changed))
    xr.testing.assert_equal(before.sel(time=slice(cut)), after.sel(time=slice(cut)))
    assert not before.equals(after)


@seeded
@given(paces, st.integers(0, 999))
def test_order_of_rows_and_split_into_files_do_not_matter(every, seed):
    table = showers(every, seed)
    middle = seed % (len(table) - 6) + 3
    pieces = [table[middle:].sample(frac=1, random_state=seed), table[: middle + 1]]
    xr.testing.assert_allclose(rainahead.read(pieces, station="A"), rainahead.read(table, station="A"))


def test_the_papers_two_files(logged):
    rate = np.zeros(360)
    rate[130:136] = 60
    weather = logged("5s", TMA=20.0, PRA=1005.0, RHU=70.0, **{"RNI (mm/h)": rate})
    wobble = np.tile([0, 1e-8], 30)
    delays = logged("30s", ZPD=2.45, lat=43.8 + wobble, lon=11.2, height=60.0)
    record = rainahead.read(
        [weather, delays], column=["temperature=TMA:degC", "pressure=PRA:hPa", "ztd=ZPD:m"]
    ).isel(station=0)
    assert (record.attrs["step"], record["rain_peak"].attrs["averaging_interval"]) == ("10min", "5s")
    np.testing.assert_allclose(record["rain"], [0, 3, 0], rtol=1e-6)
    np.testing.assert_allclose(record["rain_peak"], [0, 60, 0], rtol=1e-6)
    np.testing.assert_allclose(record["zhd"], 2288.48, atol=0.01)
    np.testing.assert_allclose(record["mean_temperature"], 281.268, atol=0.01)
    np.testing.assert_allclose(record["pwv"], 25.90, atol=0.01)
    np.testing.assert_allclose(record["jitter_north"], 1.112, atol=0.001)


def test_a_tip_within_seconds_is_a_peak_over_its_minute(logged):
    record = rainahead.read(logged("5s", rain_mm=np.eye(240)[7] * 0.2))
    np.testing.assert_allclose(record["rain_peak"][:, 0], [12, 0])


@pytest.mark.parametrize(
    ("gauge", "delays", "step"),
    [
        ("5min", "5min", "5min"),
        ("1min", "5min", "10min"),
        ("15min", "30s", "15min"),
        ("1min", "1h", "1h"),
        ("6min", "30s", "12min"),
        ("10min", "15min", "20min"),
    ],
)
def test_the_step(logged, gauge, delays, step):
    tables = [logged(gauge, 200, rain_mm=0.0), logged(delays, 200, ztd_mm=2400.0)]
    assert rainahead.read(tables).attrs["step"] == step


def test_a_step_that_splits_rows_is_refused(logged):
    with pytest.raises(RainaheadError, match="`step` 15min does not hold whole rows"):
        rainahead.read(logged("10min", 9, rain_mm=0.0), step="15min")


def test_a_step_logged_in_part_is_no_whole_one(logged):
    record = rainahead.read(logged("1min", 39, rain_mm=0.1, temp_c=5.0).drop(index=14))
    assert record.indexes["time"][-1] == pd.Timestamp("2024-06-01 00:30")
    np.testing.assert_allclose(record["rain"][:, 0], [6, np.nan, 6])
    early = logged("10min", 20, rain_mm=1.0)
    early.loc[19, "time"] -= pd.Timedelta("5min")
    assert rainahead.read(early).sizes["time"] == 19


def test_rain_after_a_gap_covers_one_interval(logged):
    record = rainahead.read(logged("10min", 30, rain_mm=1.0).drop(index=[5, 6, 20]))
    np.testing.assert_allclose(record["rain"][:, 0], [6] * 27)


def test_a_logger_that_changes_its_pace(logged):
    table = pd.concat([logged("10min", 18, rain_mm=1.0), logged("5min", 60, "2024-06-01 03:00", rain_mm=0.5)])
    np.testing.assert_allclose(rainahead.read(table)["rain"][:, 0], [6] * 48)


def test_rain_in_only_some_rows(logged):
    record = rainahead.read(logged("10min", temp_c=5.0, rain_mm=[*[np.nan] * 5, 2.0] * 5))
    assert record.attrs["step"] == "1h"
    np.testing.assert_allclose(record["rain"][:, 0], [2] * 5)


def test_stamps_at_half_past_and_seconds_late(logged):
    assert set(rainahead.read(logged("1h", 5, "2024-06-01 00:30", rain_mm=1.0)).indexes["time"].minute) == {
        30
    }
    late = logged("10min", 6, rain_mm=1.0)
    on_time = rainahead.read(late)
    late["time"] += pd.to_timedelta([2, 0, -1, 3, 1, 2], "s")
    xr.testing.assert_equal(rainahead.read(late), on_time)


def test_stamps_that_mark_the_start_and_totals_that_overlap(logged):
    table = logged("10min", 6, rain_mm=1.0)
    for record in (
        rainahead.read(table, stamps="start"),
        rainahead.read(table.rename(columns={"time": "start"})),
    ):
        assert record.indexes["time"][0] == pd.Timestamp("2024-06-01 00:20")
    rolling = rainahead.read(table, interval="1h")
    assert (rolling.attrs["step"], rolling.attrs["interval"], rolling["rain"].max()) == ("10min", "1h", 1)


@pytest.mark.parametrize(
    ("counter", "fallen"),
    [
        ([3, 3, 4, 0, 1], [0, 1, 0, 1]),
        ([3, 3, 4, 0.4, 1], [0, 1, 0.4, 0.6]),
        ([120, 120, 0, 0, 120], [0, 0, 0, 0]),
        ([120, 120.02, 119.98, 120.02, 121], [0.02, 0, 0, 0.98]),
        ([120, 9999, 120, 120, 121], [np.nan, 0, 0, 1]),
        ([120, 120, 80, 80, 81], [0, np.nan, 0, 1]),
    ],
)
def test_counters(logged, counter, fallen):
    record = rainahead.read(logged("1h", cumulative_rain_mm=counter))
    np.testing.assert_allclose(record["rain"][:, 0], [np.nan, *fallen], atol=1e-5)


def test_a_counter_with_one_glitch_is_not_taken_for_amounts(logged):
    counter = 3 + np.r_[np.zeros(100), 0.4 * np.arange(12), np.full(100, 4.4)]
    counter[104] += 5
    with pytest.raises(RainaheadError, match="add up like a counter"):
        rainahead.read(logged("10min", rain_mm=counter))


@pytest.mark.parametrize("rounded", ["s", "min"])
def test_the_tips_of_one_storm_are_not_taken_for_a_log_with_holes(rounded):
    seconds = np.sort(np.random.default_rng(0).uniform(0, 6000, 72))
    times = (pd.Timestamp("2024-06-01", tz="UTC") + pd.to_timedelta(seconds, "s")).round(rounded)
    table = pd.DataFrame({"time": times, "rain_mm": 0.2})
    with pytest.raises(RainaheadError, match="rain_mm:tips"):
        rainahead.read(table)
    record = rainahead.read(table, column={"rain": "rain_mm:tips"}, step="10min")
    assert record["rain"].sum() / 6 == pytest.approx(72 * 0.2)


def test_a_counter_is_not_taken_for_amounts_nor_the_reverse():
    table = showers("5min", 1, hours=48)
    with pytest.raises(RainaheadError, match="add up like a counter"):
        rainahead.read(table.assign(rain_mm=table["rain_mm"].cumsum()))
    with pytest.raises(RainaheadError, match="add up like a counter"):
        rainahead.read(table[["time"]].assign(total_rain_mm=5.2))
    with pytest.raises(RainaheadError, match="keep falling back"):
        rainahead.read(table.rename(columns={"rain_mm": "accumulated_rain_mm"}))


@pytest.mark.parametrize(
    "names", [("gauge1.csv", "gauge2.csv"), ("id_2011.csv", "id_2012.csv"), ("a/2024.csv", "b/2024.csv")]
)
@pytest.mark.parametrize("seeds", [(1, 2), (1, 1)])
def test_whether_two_gauges_are_one_is_asked_whatever_their_values(tmp_path, names, seeds):
    tables = [showers("10min", seed) for seed in seeds]
    for name, table in zip(names, tables, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.to_csv(tmp_path / name, index=False)
    with pytest.raises(RainaheadError, match=r"station_per_file.*`station="):
        rainahead.read(tmp_path, timezone="UTC")
    record = rainahead.read(tmp_path, timezone="UTC", station_per_file=True)
    np.testing.assert_allclose(record["rain"].T, [table["rain_mm"] * 6 for table in tables], rtol=1e-6)
    assert rainahead.read(tmp_path, timezone="UTC", station="A").sizes["station"] == 1


def test_files_that_differ_in_their_date_or_follow_each_other_are_one_station(tmp_path):
    table = showers("10min", 1)
    parts = {
        "site_20240601T03.csv": table[:20],
        "site_20240601T05.csv": table[10:30],
        "latest.csv": table[30:],
    }
    for name, part in parts.items():
        part.to_csv(tmp_path / name, index=False)
    np.testing.assert_allclose(rainahead.read(tmp_path, timezone="UTC")["rain"][:, 0], table["rain_mm"] * 6)


def test_a_prepared_record_reads_back_and_takes_more(tmp_path, logged):
    weather = showers("1min", 0).assign(qfe_hpa=1000.0)
    record = rainahead.read(weather, step="2min", **PLACE)
    rainahead.prepare(weather, tmp_path / "a.csv", step="2min", **PLACE)
    xr.testing.assert_allclose(rainahead.read(tmp_path / "a.csv"), record)
    both = rainahead.read([tmp_path / "a.csv", logged("30s", 720, ztd_mm=2400.0)])
    assert both["pwv"].notnull().all()
    assert both["rain_peak"].max() == record["rain_peak"].max()
    assert both["rain_peak"].attrs["averaging_interval"] == "1min"


def test_the_pace_of_other_times_has_no_say():
    early, late = showers("10min", 0, hours=48), showers("1h", 1, hours=48)
    both = pd.concat([early, late.assign(time=late["time"] + pd.Timedelta("48h"))])
    assert rainahead.read(both).attrs["step"] == "1h"
    whole, cut = (rainahead.forecast(table, at="2024-06-02T12:20") for table in (both, early))
    xr.testing.assert_identical(whole, cut)

    both = pd.concat([showers("1h", 1, hours=6), showers("10min", 0, hours=200)[36:]])
    counter = both.assign(rain_mm=both["rain_mm"].cumsum())
    record = rainahead.read(counter, start="2024-06-01T12:00", column="rain=rain_mm:mm:counter")
    assert record.attrs["step"] == "10min"
    expected = both.set_index("time").loc["2024-06-01T12:00":, "rain_mm"] * 6
    np.testing.assert_allclose(record["rain"].values[:, 0], expected, atol=1e-3)
