import os
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from polar_files import NO_ECHO, write_odim

import rainahead
from rainahead.formats.forecasts import read_forecast

pytest.importorskip("xradar")
WATCH = '[[source]]\nname = "radar"\nfiles = "incoming"\n[forecast]\nmodel = "persistence"\nlead = "10min"'
EAST = (5.5, 50.0, 100.0)
RAIN = np.full((36, 20), 39.0)
RATE = (10**3.9 / 200) ** (1 / 1.6)


def send(site, number, sweeps, /, *, name="west", after_s=0, **header):
    """The scan of a minute and a half before stamp `number`."""
    begin = site.time(number) + pd.Timedelta(seconds=after_s - 90)
    path = site.incoming / f"{name}_{begin:%Y%m%d%H%M%S}.h5"
    return write_odim(path, sweeps, time=begin, name=name, **header)


def newest(site):
    return read_forecast(sorted(site.output.glob("*.nc"))[-1])["rain"]


def test_a_frame_waits_for_its_last_sweep_and_is_that_of_the_forecast_verb(start):
    site, rounds = start(text=WATCH)
    blocked = np.where(np.arange(36)[:, None] < 9, np.nan, RAIN)
    for number in range(4):
        send(site, number, {0.5: blocked})
        send(site, number, {0.5: {"VRADH": RAIN}}, name="velocity")
        rounds.at(number)
        assert number < 2 or site.stamps()[-1] == number - 1
        send(site, number, {1.5: RAIN}, after_s=30)
        rounds.at(number)
    assert site.stamps()[-3:] == [1, 2, 3]
    assert float(newest(site)[0, 12, 28]) == pytest.approx(RATE, rel=1e-4)
    xr.testing.assert_allclose(
        newest(site), rainahead.forecast(site.incoming, "persistence", lead="10min").rain
    )


def test_a_radar_joins_is_waited_for_and_drops_out_without_taking_its_cells(start):
    site, rounds = start(text=WATCH)
    for number in range(4):
        send(site, number, {0.5: np.full_like(RAIN, NO_ECHO)})
        if number >= 2:
            send(site, number, {0.5: RAIN}, name="east", site=EAST, after_s=40)
        rounds.at(number)
    both = newest(site)
    assert both.sizes["x"] > 70 and float(both.max()) == pytest.approx(RATE, rel=1e-4)
    alone = send(site, 4, {0.5: np.full_like(RAIN, NO_ECHO)})
    rounds.at(4)
    assert site.stamps() == [1, 2, 3]
    os.utime(alone, (time.time() - 301,) * 2)
    rounds.at(4)
    assert site.stamps() == [1, 2, 3, 4]
    assert newest(site).shape == both.shape and newest(site)[..., -15:].isnull().all()
    assert "east is missing" in rounds.watcher.feeds["radar"].view.forecast.attrs["notes"]


def test_waiting_for_a_radar_never_causes_an_outage(start):
    site, rounds = start(text=WATCH)
    for number in range(3):
        send(site, number, {0.5: RAIN})
        if number < 2:
            send(site, number, {0.5: RAIN}, name="east", site=EAST)
        rounds.at(number)
    assert site.stamps() == [1]
    rounds.at(4.8)
    assert (site.stamps(), site.types("Data outage")) == ([1, 2], [])


@pytest.mark.parametrize("place", [(0.0, 0.0, 0.0), (-100.0, 30.0, 0.0)])
def test_a_scan_from_nowhere_or_another_continent_costs_nothing(start, place):
    site, rounds = start(text=WATCH)
    for number in range(4):
        send(site, number, {0.5: RAIN})
        if number == 2:
            send(site, number, {0.5: RAIN}, name="odd", site=place)
        rounds.at(number)
    assert (site.stamps(), newest(site).sizes["x"]) == ([1, 2, 3], 40)


def test_a_radar_with_corrupt_values_costs_only_its_own_cells(start, caplog):
    import h5py

    site, rounds = start(text=WATCH)
    for number in range(3):
        send(site, number, {0.5: RAIN})
        path = send(site, number, {0.5: RAIN}, name="east", site=EAST)
    with h5py.File(path) as root:
        chunk = root["dataset1/data1/data"].id.get_chunk_info(0)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"\xff" * chunk.size)
    rounds.at(2)
    assert site.stamps() == [2]
    assert newest(site)[..., -15:].isnull().all() and newest(site)[..., :15].notnull().any()
    assert caplog.text.count(f"Going on without {path.name}") == 1
