import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rainahead
from rainahead import RainaheadError
from rainahead.data.observations import make_observations, step_of

TENS = list(range(0, 1000, 10))


def grid_at(minutes, units="mm/h"):
    coords = {
        "time": pd.Timestamp("2021-06-01") + pd.to_timedelta(minutes, "min"),
        "y": ("y", [0.0, 1000.0], {"units": "m"}),
        "x": ("x", [0.0, 1000.0], {"units": "m"}),
    }
    rain = np.ones((len(minutes), 2, 2)) * [[1], [2]]
    return xr.Dataset({"rain": (("time", "y", "x"), rain, {"units": units})}, coords)


def test_stamps_are_sorted_and_steadied_and_north_comes_first():
    record = make_observations(grid_at([10.2, 0, 4.9, 20]))
    assert list(record.indexes["time"].strftime("%M:%S")) == ["00:00", "05:00", "10:00", "20:00"]
    assert record["rain"].dtype == np.float32 and record["rain"].values[0, :, 0].tolist() == [2, 1]
    assert record.attrs == {"step": "5min", "interval": "5min"}


def test_gaps_may_outnumber_the_step_in_a_short_record():
    assert step_of(make_observations(grid_at([0, 5, 15, 25, 35]))) == pd.Timedelta("5min")


def test_a_given_step_need_not_occur():
    record = make_observations(grid_at([0, 20, 40, 70]), step=pd.Timedelta("10min"))
    assert record.attrs["step"] == "10min"


def test_a_stated_interval_that_occurs_is_the_step():
    assert rainahead.read(grid_at([*TENS, 995], "mm/5min")).attrs["step"] == "5min"


@pytest.mark.parametrize("stray", [805, 802])
def test_one_stray_stamp_is_named_and_does_not_set_the_step(stray):
    record = rainahead.read(grid_at(sorted([*TENS, stray]), "mm"))
    assert record.attrs["step"] == "10min" and f"13:{stray - 780} UTC" in record.attrs["notes"]


def test_amounts_across_a_change_of_step_are_not_doubled():
    changing = grid_at([*TENS, *range(1000, 1500, 5)], "mm")
    with pytest.raises(RainaheadError, match=r"5min apart, but 10min from 2021-06-01 00:00.*`interval`"):
        rainahead.read(changing)
    assert rainahead.read(changing, end="2021-06-01T16:00")["rain"].min() == 6
    assert rainahead.read(changing, start="2021-06-01T17:00")["rain"].min() == 12
    assert rainahead.read(changing, interval="5min")["rain"].min() == 12
    assert rainahead.read(changing, units="mm/h", override="units")["rain"].min() == 1


def test_a_stamp_twice_is_refused():
    with pytest.raises(RainaheadError, match="00:05 UTC occurs twice"):
        make_observations(grid_at([0, 5, 5, 10, 15]))
