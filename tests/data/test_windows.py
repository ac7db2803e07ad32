import numpy as np
import pandas as pd
import pytest
from generated import grid_of

from rainahead import RainaheadError
from rainahead.data.needs import Needs
from rainahead.data.quantities import observed
from rainahead.data.request import make_request
from rainahead.data.windows import cases_at, cut_targets, cut_windows, list_cases

NEEDS = Needs(kind="grid", history=4, least_history=2)
NAN = np.nan


def counting(frames=12, without=()):
    """Each frame's rain is its number."""
    return grid_of(np.arange(frames)[:, None, None] * np.ones((2, 2))).drop_isel(time=np.array(without, int))


def at(*numbers):
    return cases_at(counting(), counting()["time"].values[list(numbers)])


def test_history_ends_at_the_issue_time_and_targets_follow_it():
    record = counting(without=[4, 8])
    history = cut_windows(record, at(1, 6), NEEDS).values["rain"][..., 0, 0]
    np.testing.assert_array_equal(history, [[NAN, NAN, 0, 1], [3, NAN, 5, 6]])
    np.testing.assert_array_equal(cut_targets(record, at(6), steps=3)[0, :, 0, 0], [7, NAN, 9])


def test_history_must_be_long_and_fresh_enough():
    windows = cut_windows(counting(without=[6, 7]), at(0, 1, 6, 7), NEEDS)
    assert windows.suffice(NEEDS).tolist() == [False, True, True, False]


def test_a_case_needs_its_last_target():
    cases = list_cases(counting(6, without=[3]), steps=2)
    assert pd.DatetimeIndex(cases.times).minute.tolist() == [0, 10]


def test_totals_and_peaks_are_unknown_after_a_step_not_seen():
    record = counting(without=[6])
    request = make_request(record, lead="20min", every="10min", variables="total,peak")
    np.testing.assert_allclose(observed("total", record, at(3), request)[0, :, 0, 0], [9 / 12, NAN])
    np.testing.assert_array_equal(observed("peak", record, at(3), request)[0, :, 0, 0], [5, NAN])


def test_a_request_is_completed():
    request = make_request(
        counting(), lead="22min", every="10min", variables="Total", thresholds="8,2", members=3
    )
    assert request.lead_steps == (2, 4, 5) and request.thresholds["total"] == (2, 8)
    assert request.variables == ("total", "total_probability", "total_members")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lead": "1min"}, "at least the data's step"),
        ({"lead": "30d"}, "the limit is 1000"),
        ({"every": "7min"}, "multiple"),
        ({"members": 1001}, "from 0 to 1000"),
        ({"thresholds": [0, 5]}, "above 0"),
        ({"variables": 3}, "no variable '3'"),
    ],
)
def test_an_impossible_request_is_refused(options, message):
    with pytest.raises(RainaheadError, match=message):
        make_request(counting(), **options)


def test_totals_are_refused_where_values_leave_holes():
    with pytest.raises(RainaheadError, match="totals and peaks are unknown"):
        make_request(counting().assign_attrs(interval="1min"), variables="total")
