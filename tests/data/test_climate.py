import numpy as np
import pandas as pd
import pytest
from generated import stormy_stations

from rainahead.data.climate import climate_before

SPAN = pd.Timedelta(days=10)


def climate(record, *times, station=1):
    return climate_before(record, np.array(times, "M8[ns]"), np.full(len(times), station), SPAN)


@pytest.mark.parametrize("step", ["7min", "15min", "1h"])
def test_the_counts_are_those_of_the_whole_days_before(step):
    record = stormy_stations(30, 2, step=step).copy(deep=True)
    record["rain"][300:340] = np.nan
    record = record.drop_isel(time=range(400, 450))
    for issued in pd.to_datetime(["2021-06-03T12:30", "2021-06-13T00:00", "2021-06-23T23:10"]):
        end = (issued - pd.Timedelta("1s")).floor("D")
        hourly = record["rain"][:, 1].to_pandas().resample("1h", closed="right").mean()
        hourly = hourly[(hourly.index >= end - SPAN) & (hourly.index < end)]
        wet = hourly[hourly >= 0.2]
        soon = (wet.index.hour - (issued - pd.Timedelta("1s")).hour) % 24 < 4
        expected = {
            "hours": hourly.count(),
            "wet": len(wet),
            "log_mm": np.log(wet).sum(),
            "over_5": (wet >= 5).sum(),
            "wet_soon": soon.sum(),
        }
        found = climate(record, issued, pd.Timestamp("2021-06-29"))
        assert {name: found[name][0] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_the_first_day_has_none():
    assert not any(counts.any() for counts in climate(stormy_stations(1, 2), "2021-06-01T00:00").values())
