from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from generated import grid_of, stormy_stations

from rainahead import RainaheadError
from rainahead.data.footprint import footprints_of, was_fitted_on
from rainahead.data.splits import split_records
from rainahead.data.windows import IN_PART, list_cases
from rainahead.runtime.times import HOUR, season_index

STEPS = 3


def hourly(frames, **layout):
    return grid_of(np.zeros((frames, 2, 2)), step="1h", **layout)


def split(*records, **options):
    parts = split_records(records, lead=STEPS * HOUR, history=12 * HOUR, **options)
    return parts.train, parts.validation, parts.test


def targets(part):
    issued = list_cases(part, steps=STEPS).times
    return np.unique(issued[:, None] + np.arange(1, STEPS + 1) * HOUR.to_timedelta64())


@pytest.mark.parametrize(
    ("method", "shares"), [("time", (70, 15, 15)), ("weeks", (70, 15, 15)), ("paper", (80, 10, 10))]
)
def test_no_part_holds_a_later_parts_targets(method, shares):
    absent = np.random.default_rng(0).choice(8760, 200, replace=False)
    parts = [part for (part,) in split(hourly(8760).drop_isel(time=absent), method=method)]
    for earlier, later in combinations(parts, 2):
        assert not np.isin(targets(later), earlier["time"].values).any()
        assert not np.isin(targets(earlier), targets(later)).any()
    sizes = np.array([int(part[IN_PART].sum()) for part in parts])
    assert 100 * sizes / sizes.sum() == pytest.approx(shares, abs=2)
    if method != "time":
        assert all(len(set(season_index(targets(part)))) == 4 for part in parts)


def test_dates_are_the_first_targets_of_their_parts():
    dates = {"validation_from": pd.Timestamp("2021-06-03"), "test_from": pd.Timestamp("2021-06-04")}
    _, (validation,), (test,) = split(hourly(100), **dates)
    assert [targets(validation)[0], targets(test)[0]] == list(dates.values())
    assert test["time"].values[0] == dates["test_from"] - 12 * HOUR


@pytest.mark.parametrize("rows", [slice(2000, None), slice(400), slice(1000, 1400)])
def test_the_shares_are_of_the_span_in_which_the_gauge_ran(rows):
    station = stormy_stations(100, step="1h")
    station["rain"] = station["rain"].isel(time=rows)
    parts = [part for (part,) in split(station)]
    assert [int(part["rain"].where(part[IN_PART]).count()) for part in parts] == [280, 60, 60]


def test_short_records_go_whole_to_one_part():
    records = [hourly(10, start=f"2021-06-{day:02}") for day in range(1, 21)]
    assert list(map(len, split(*records))) == [14, 3, 3]


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (3, {}, "No training case"),
        (100, {"test_from": pd.Timestamp("2000")}, "later split dates"),
        (100, {"test_from": pd.Timestamp("2021-06-03"), "method": "weeks"}, "not both"),
        (100, {"test_from": pd.Timestamp("2021"), "validation_from": pd.Timestamp("2022")}, "not be after"),
    ],
)
def test_an_impossible_split_is_refused(frames, options, message):
    with pytest.raises(RainaheadError, match=message):
        split(hourly(frames), **options)


@pytest.mark.parametrize("method", ["time", "weeks", "paper"])
def test_a_footprint_covers_the_fitted_cases_and_no_test_case(method):
    (train,), (validation,), (test,) = split(hourly(2000), method=method)
    footprints = footprints_of([train, validation])
    fitted = [
        was_fitted_on(footprints, part, list_cases(part, steps=STEPS), steps=STEPS).mean()
        for part in (train, validation, test)
    ]
    assert fitted == [1, 1, 0]


def test_a_footprint_needs_the_place_as_well_as_the_time():
    def fitted(record):
        return was_fitted_on(footprints_of([station]), record, list_cases(record, steps=1), steps=1).mean()

    station = stormy_stations(2)
    assert fitted(station.assign_coords(station=["renamed"])) == 1
    assert fitted(station.drop_vars(["latitude", "longitude"])) == 1
    assert fitted(station.assign_coords(latitude=("station", [50.0]))) == 0
    assert fitted(stormy_stations(2, start="2022-06-01")) == 0
