from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from rainahead import RainaheadError
from rainahead.runtime.times import format_duration, parse_duration, parse_instant


@pytest.mark.parametrize(
    "given", ["90min", "1.5H", "1h 30min", "90 mins", "1.5 hrs", "01:30:00", "pt1h30m", timedelta(minutes=90)]
)
def test_a_duration_in_any_spelling(given):
    assert parse_duration(given) == pd.Timedelta(minutes=90)


@pytest.mark.parametrize("given", ["1,5h", "30,60min", "1h,2h", "1 30min", "P1M", "60", 60, "-1h", "", None])
def test_a_duration_that_could_be_misread_is_refused(given):
    with pytest.raises(RainaheadError, match="Cannot read lead"):
        parse_duration(given, name="lead")


@pytest.mark.parametrize("text", ["30s", "90min", "48h"])
def test_a_printed_duration_reads_back(text):
    assert format_duration(parse_duration(text)) == text


@pytest.mark.parametrize(
    "given",
    [
        "2018-05-20",
        "201805200000",
        "2018-05-20T02:00+02:00",
        "2018-05-20 02:00 UTC+2",
        "2018-05-19 18:00 gmt-6",
        "2018-05-20 05:30 UTC +05:30",
        date(2018, 5, 20),
        pd.Timestamp("2018-05-20 02:00", tz="Europe/Rome"),
    ],
)
def test_an_instant_is_utc(given):
    assert parse_instant(given) == pd.Timestamp("2018-05-20")


@pytest.mark.parametrize(
    "given", ["05/06/2018", "12:00", "now", 20180520, np.datetime64("NaT"), "2018-13-01"]
)
def test_an_unclear_instant_is_refused(given):
    with pytest.raises(RainaheadError, match="Cannot read at"):
        parse_instant(given, name="at")
