import time

import pytest
import xarray as xr
from provider_files import cf_dataset, hang_hdf5, saved, showers

import rainahead
from rainahead import RainaheadError


def test_a_file_that_hangs_its_library_costs_one_error_and_not_the_watcher(start, caplog):
    site, rounds = start()
    rounds.play([0] * 4)
    path = hang_hdf5(site.drop(4, 0))
    rounds.play([0, 0], first=5)
    assert site.stamps() == [1, 2, 3, 5, 6]
    assert caplog.text.count(f"Going on without {path.name}") == 1
    began = time.monotonic()
    with pytest.raises(RainaheadError, match=f"{path.name}.*corrupt"):
        rainahead.read(path)
    assert time.monotonic() - began < 2.5, "it was tried again"
    assert rainahead.read(saved(cf_dataset(showers()), path)).sizes["time"] == 4


def test_a_weather_models_file_among_the_frames_is_left_out(start, caplog):
    site, rounds = start()
    rounds.play([0] * 4)
    frame = xr.load_dataset(path := site.drop(4, 99), engine="netcdf4")
    path.unlink()
    saved(frame.assign_coords(forecast_reference_time=site.time(0)), path)
    rounds.play([0, 0], first=5)
    assert (site.stamps(), site.alerts()) == ([1, 2, 3, 5, 6], [])
    assert f"Going on without {path.name}" in caplog.text
    assert "weather model's run" in caplog.text
