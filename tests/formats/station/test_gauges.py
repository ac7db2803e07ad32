"""Counters, rolling totals, airports' reports, tips and blanks: no rain is invented, lost or foreseen."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import rainahead
from rainahead import RainaheadError

seeded = settings(max_examples=12, deadline=None, derandomize=True, database=None)
SHOWER = [0.2, 1.0, 2.0, 1.4, 0.6, 0.2]
STORM = np.r_[np.zeros(20), SHOWER, np.zeros(20), 0.4, 0.6, 1.6, 1.2, 0.4, 0.2, np.zeros(44)]


def amounts(record):
    return record["rain"].values[:, 0] * (pd.Timedelta(record.attrs["step"]) / pd.Timedelta("1h"))


def unplaced(record):
    return (
        record["unplaced_rain"].values[:, 0]
        if "unplaced_rain" in record
        else np.full(record.sizes["time"], np.nan)
    )


def total(record):
    return np.nansum(amounts(record)) + np.nansum(unplaced(record))


def changed(values, rows, value):
    values = np.array(values, float)
    values[rows] = value
    return values


COUNTER = 60 + STORM.cumsum()
FAULTS = {
    "dip": changed(COUNTER, 70, 42.4),
    "dip to nearly nothing": changed(COUNTER, [70, 71], 0.1),
    "zeros for an hour": changed(COUNTER, slice(70, 82), 0),
    "spike": changed(COUNTER, 70, 80),
    "spike of three rows": changed(COUNTER, slice(70, 73), 80),
    "unknown code": changed(COUNTER, slice(60, 80), 3276.7),
    "two wild values": changed(COUNTER, [70, 71], [6553.5, 0]),
    "reset": np.r_[COUNTER[:40], COUNTER[40:] - COUNTER[39]],
    "reset in rain": np.r_[COUNTER[:22], COUNTER[22:] - COUNTER[21]],
    "half emptied": np.r_[COUNTER[:40], COUNTER[40:] - 20],
    "new sensor": np.r_[COUNTER[:35], COUNTER[35:] + 90],
    "gap while dry": changed(COUNTER, slice(30, 40), np.nan),
}
FAULTS_THAT_HIDE_THE_TIME = {
    "small spike": changed(COUNTER, 70, COUNTER[70] + 3),
    "spike in rain": changed(COUNTER, 22, 90),
    "zero in rain": changed(COUNTER, 22, 0),
    "dip in rain": changed(COUNTER, 22, 45),
    "code in rain": changed(COUNTER, 22, 6999),
    "gap in rain": changed(COUNTER, slice(21, 24), np.nan),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_counters_fault_leaves_the_rain_as_it_fell(logged, fault):
    record = rainahead.read(logged("5min", cumulative_rain_mm=FAULTS[fault]))
    np.testing.assert_allclose(np.nan_to_num(amounts(record)), STORM, atol=1e-5)
    assert np.isnan(unplaced(record)).all()


@pytest.mark.parametrize("fault", FAULTS_THAT_HIDE_THE_TIME)
def test_a_counters_fault_leaves_the_total(logged, fault):
    record = rainahead.read(logged("5min", cumulative_rain_mm=FAULTS_THAT_HIDE_THE_TIME[fault]))
    assert total(record) == pytest.approx(9.8, abs=1e-4)


@pytest.mark.parametrize(("level", "meanwhile"), [(4.3, 0), (19.4, 2.6)])
def test_a_low_counter_that_reads_zero_for_hours_was_not_reset(logged, level, meanwhile):
    counter = np.r_[np.full(6, level), np.zeros(24), np.full(12, level + meanwhile)]
    assert total(rainahead.read(logged("5min", cumulative_rain_mm=counter))) == pytest.approx(meanwhile)


def test_a_sudden_cloudburst_counts_from_the_row_that_bears_it_out(logged):
    rain = np.r_[np.zeros(6), 9, 12, 4, np.zeros(5)]
    record = rainahead.read(logged("5min", cumulative_rain_mm=rain.cumsum()))
    np.testing.assert_allclose(amounts(record)[5:9], [0, np.nan, 12, 4])
    assert (unplaced(record)[7], record["unplaced_steps"][7, 0]) == (9, 2)
    within_a_step = rainahead.read(
        logged("1min", cumulative_rain_mm=np.r_[np.zeros(8), rain, np.zeros(8)].cumsum())
    )
    np.testing.assert_allclose(amounts(within_a_step)[1:], [25, 0])


def test_a_daily_counter_in_rain_that_goes_on_for_days(logged):
    table = logged("1h", 96, rain=np.random.default_rng(0).integers(0, 12, 96) * 0.2)
    days = (table["time"] - pd.Timedelta("1s")).dt.date
    record = rainahead.read(table[["time"]].assign(daily_rain_mm=table["rain"].groupby(days).cumsum()))
    np.testing.assert_allclose(amounts(record)[1:], table["rain"][1:], atol=1e-5)


def test_a_days_first_row_may_hold_more_than_the_day_before(logged):
    daily = np.zeros(96)
    daily[[23, 47, 71]], daily[72:] = (1.0, 2.0, 0.4), 3.0
    assert total(rainahead.read(logged("1h", daily_rain_mm=daily))) == pytest.approx(6.4)


def test_a_rolling_total_that_first_falls_just_after_the_hour_is_no_reset(logged):
    totals = pd.Series(np.r_[np.zeros(12), np.full(4, 1.0), np.zeros(9)]).rolling(12, min_periods=1).sum()
    assert total(rainahead.read(logged("5min", hourly_rain_mm=totals))) == pytest.approx(4)


@seeded
@given(st.integers(0, 9999), st.sampled_from(["counter", "rolling-1h"]), st.sampled_from(["1min", "5min"]))
def test_no_later_row_changes_a_stamp(seed, form, every):
    random = np.random.default_rng(seed)
    rain = pd.Series(random.gamma(0.3, 4, 80).round(1) * (random.random(80) < 0.4))
    values = (30 + rain.cumsum() if form == "counter" else rain.rolling(12, min_periods=1).sum()).round(1)
    faulty = random.choice(np.arange(15, 80), 10)
    values[faulty] = random.choice([0, 0.1, 20, 75, 500, np.nan], 10)
    table = pd.DataFrame({"time": pd.date_range("2024-06-01", periods=81, freq=every)[1:], "mm": values})
    whole = rainahead.read(table, column=f"rain=mm:mm:{form}")
    for rows in (30, 40, 60) if every == "1min" else faulty[:3] + 1:
        so_far = rainahead.read(table[:rows], column=f"rain=mm:mm:{form}")
        for series in (amounts, unplaced):
            np.testing.assert_array_equal(series(so_far), series(whole)[: so_far.sizes["time"]])


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("rain_lastHour (mm)", 12),
        ("Hourly Rain(mm)", 12),
        ("precip_3h_mm", 36),
        ("sum_rain_24 (mm)", 288),
        ("daily rain (mm)", 288),
        ("rain_5min_mm", 1),
    ],
)
def test_rolling_totals(logged, header, rows):
    rain = np.r_[STORM, np.zeros(300)]
    record = rainahead.read(
        logged("5min", **{header: pd.Series(rain).rolling(rows, min_periods=1).sum().round(1)})
    )
    np.testing.assert_allclose(amounts(record), rain, atol=1e-5)


def test_a_rolling_total_with_a_gap_or_a_wet_start_invents_nothing(logged):
    table = logged("5min", rain_1h_mm=pd.Series(STORM).rolling(12, min_periods=1).sum().round(1))
    assert total(rainahead.read(table.drop(index=[21, 22]))) == pytest.approx(9.8, abs=1e-4)
    late = rainahead.read(table[22:])
    assert total(late) == pytest.approx(STORM[23:].sum(), abs=1e-4)
    np.testing.assert_allclose(amounts(late)[20:], STORM[42:], atol=1e-5)


def test_a_rolling_total_under_a_plain_name_is_asked_about(logged):
    table = logged("5min", rain_mm=pd.Series(STORM).rolling(12, min_periods=1).sum().round(1))
    with pytest.raises(RainaheadError, match="rain_mm:rolling-1h"):
        rainahead.read(table)
    assert total(rainahead.read(table, column="rain=rain_mm:rolling-1h")) == pytest.approx(9.8, abs=1e-4)


@pytest.mark.parametrize("late", ["1s", "0s"])
def test_an_hourly_total_that_starts_anew_on_the_hour(logged, late):
    table = logged("5min", rain=STORM)
    hours = (table["time"] - pd.Timedelta(late)).dt.floor("h")
    record = rainahead.read(
        table[["time"]].assign(hourly_rain_mm=table["rain"].groupby(hours).cumsum().round(1))
    )
    np.testing.assert_allclose(amounts(record)[1:], STORM[1:], atol=1e-5)


def test_special_reports_repeat_the_hours_rain(read_text):
    routine = [f"2024-06-01T{hour:02}:51Z,{0.25 if hour == 3 else 'T'}" for hour in (0, 1, 2, 3, 6, 7)]
    special = ["03:05Z,0.05", "03:20Z,0", "03:38Z,0.22", "04:49Z,0.1", "05:12Z,0.2", "08:38Z,0.3"]
    record = read_text("\n".join(["valid,precip_in", *routine, *(f"2024-06-01T{row}" for row in special)]))
    np.testing.assert_allclose(amounts(record), [0, 0, 0, 6.35, 2.54, np.nan, 0, 0], rtol=1e-6)
    assert unplaced(record)[5] == pytest.approx(5.08)


def test_half_hours_at_20_and_50_past_are_no_reports(logged):
    record = rainahead.read(logged("30min", start="2024-06-01 00:20", rain_mm=[0, 1, 2, 0, 0, 0, 0, 0]))
    assert (record.attrs["step"], total(record)) == ("30min", 3)


TIPS = pd.Timestamp("2024-06-01", tz="UTC") + pd.to_timedelta(
    [9, 11, 12, 12, 15, 21, 50, 900, 903, 907], "min"
)


@pytest.mark.parametrize("values", [0.2, 0.2 * np.arange(1, 11)], ids=["each tip", "running count"])
def test_one_row_for_each_tip(values):
    record = rainahead.read(pd.DataFrame({"time": TIPS, "rain_mm": values}))
    expected = changed(np.zeros(91), [0, 1, 2, 4, 89, 90], [0.2, 0.8, 0.2, 0.2, 0.2, 0.4])
    np.testing.assert_allclose(amounts(record), expected, atol=1e-6)
    assert record["rain_peak"].max() == pytest.approx(24)


def test_a_list_of_times_is_one_of_tips(read_text):
    text = "\n".join(["Tips", *TIPS.strftime("%Y-%m-%dT%H:%M:%SZ")])
    with pytest.raises(RainaheadError, match="rain of one tip"):
        read_text(text)
    assert total(read_text(text, units="0.01in")) == pytest.approx(2.54)


def test_a_clock_that_drifts_loses_no_rain(logged):
    rain = np.random.default_rng(0).gamma(0.5, 1, 200)
    assert np.nansum(amounts(rainahead.read(logged("302s", rain_mm=rain)))) == pytest.approx(rain.sum())


def test_a_stray_date_among_tips_adds_no_dry_years():
    times = TIPS.insert(0, pd.Timestamp("1974-06-01 00:03", tz="UTC"))
    assert rainahead.read(pd.DataFrame({"time": times, "rain_mm": 0.2})).sizes["time"] == 92


def test_downloads_of_tips_may_overlap():
    table = pd.DataFrame({"time": TIPS, "mm": 0.2})
    assert total(
        rainahead.read([table[:6], table[2:]], column="rain=mm:mm:tips", station="A")
    ) == pytest.approx(2)


def test_a_log_of_wet_intervals_alone_is_asked_about(logged):
    table = logged("15min", rain_mm=np.r_[STORM, STORM]).query("rain_mm > 0")
    with pytest.raises(RainaheadError, match="rain_mm:tips"):
        rainahead.read(table)
    record = rainahead.read(table, column="rain=rain_mm:tips")
    np.testing.assert_allclose(amounts(record), np.trim_zeros(np.r_[STORM, STORM]), atol=1e-6)


@pytest.mark.parametrize(("rows", "level"), [(12, 4.3), (96, 0.3)])
def test_a_counter_at_rest_is_not_a_steady_downpour(logged, rows, level):
    with pytest.raises(RainaheadError, match="rain_mm:counter"):
        rainahead.read(logged("5min", rows, rain_mm=level))


@pytest.mark.parametrize("suffix", [".csv", ".nc", ".zarr"])
def test_a_step_seen_in_part_is_no_whole_one_and_keeps_what_was_measured(logged, tmp_path, suffix):
    table = logged("1min", rain_mm=changed(np.tile([0.4, 0.6], 20), 15, np.nan))
    record = rainahead.read(table)
    np.testing.assert_allclose(
        [amounts(record), unplaced(record)], [[5, np.nan, 5, 5], [np.nan, 4.4, np.nan, np.nan]]
    )
    assert set(record.data_vars) == {"rain", "rain_peak"}
    rainahead.prepare(table, tmp_path / f"a{suffix}")
    xr.testing.assert_allclose(rainahead.read(tmp_path / f"a{suffix}"), record)
    assert total(rainahead.read(tmp_path / f"a{suffix}", step="20min")) == pytest.approx(19.4)


def test_a_step_that_another_file_holds_whole_counts_once(logged):
    rain = np.tile([0.4, 0.6], 20)
    tables = [logged("1min", rain_mm=changed(rain, 15, np.nan)), logged("1min", rain_mm=rain, temp_c=9.0)]
    assert total(rainahead.read(tables, station="A")) == pytest.approx(20)
