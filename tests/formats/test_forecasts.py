import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from generated import drifting_grid
from made_up import grid_forecast

from rainahead import RainaheadError, write
from rainahead.data.geometry import geographic_bounds
from rainahead.formats.forecasts import read_forecast


def export_by_pysteps(folder, values, *, unit="mm/h", yorigin="upper", length="m"):
    from pysteps import io

    cell = {"m": 1000, "km": 1}[length]
    members, leads, rows, columns = values.shape
    about = {"x1": 0, "x2": columns * cell, "y1": -4000 * cell, "y2": (rows - 4000) * cell}
    about |= {"unit": unit, "yorigin": yorigin, "cartesian_unit": length}
    about["projection"] = (
        f"+proj=stere +lon_0=10 +lat_0=90 +lat_ts=60 +x_0=0 +y_0=0 +ellps=WGS84 +units={length}"
    )
    exporter = io.initialize_forecast_exporter_netcdf(
        str(folder),
        "steps",
        datetime(2021, 6, 1, 12),
        5,
        leads,
        (rows, columns),
        about,
        n_ens_members=members,
    )
    io.export_forecast_dataset(values if members > 1 else values[0], exporter)
    io.close_forecast_files(exporter)
    return folder / "steps.nc"


@pytest.mark.parametrize(
    ("members", "leads", "variant"),
    [
        (2, 3, {}),
        (1, 3, {"yorigin": "lower"}),
        (2, 1, {"unit": "mm"}),
        (2, 3, {"length": "km", "unit": "mm"}),
    ],
)
def test_what_pysteps_exports(tmp_path, members, leads, variant):
    values = np.random.default_rng(0).random((members, leads, 4, 6), np.float32)
    values[..., 0, 0] = np.nan
    forecast = read_forecast(export_by_pysteps(tmp_path, values, **variant))
    rates = values * (12 if "unit" in variant else 1)
    rates = rates[..., ::-1, :] if "yorigin" in variant else rates
    np.testing.assert_allclose(
        forecast["rain_members"] if members > 1 else forecast["rain"].values[None], rates
    )
    assert forecast["forecast_reference_time"] == pd.Timestamp("2021-06-01T12:00")
    assert forecast["time"][0] == pd.Timestamp("2021-06-01T12:05")
    assert (forecast["x"][0], forecast["y"][0]) == (500, -3_996_500)
    assert geographic_bounds(forecast)[:2] == pytest.approx((10, 52.8), abs=0.5)


def test_reflectivity_is_refused(tmp_path):
    with pytest.raises(RainaheadError, match="Export it in mm/h"):
        read_forecast(export_by_pysteps(tmp_path, np.zeros((1, 2, 4, 6)), unit="dBZ"))


def test_what_is_no_forecast_is_named(tmp_path):
    write(grid_forecast().assign_attrs(format_version=2), tmp_path / "newer.nc")
    write(grid_forecast(), tmp_path / "whole.nc")
    whole = (tmp_path / "whole.nc").read_bytes()
    (tmp_path / "cut.nc").write_bytes(whole[:-5000])
    (tmp_path / "damaged.nc").write_bytes(whole[:-5000] + bytes(5000))
    drifting_grid(3).to_netcdf(tmp_path / "radar.nc")
    messages = {
        "newer": "Upgrade",
        "cut": "cut short",
        "damaged": "Cannot",
        "radar": "no forecast",
        "x": "no forecast",
    }
    for name, message in messages.items():
        with pytest.raises(RainaheadError, match=message) as raised:
            read_forecast(tmp_path / f"{name}.nc")
        assert f"{name}.nc" in str(raised.value)


def test_zarr_that_lost_its_chunks_is_not_seen_rather_than_dry(tmp_path):
    write(grid_forecast(), tmp_path / "f.zarr")
    (tmp_path / "f.zarr" / "rain" / "0.0.0").unlink()
    assert read_forecast(tmp_path / "f.zarr")["rain"][0].isnull().all()
    shutil.rmtree(tmp_path / "f.zarr" / "forecast_reference_time")
    with pytest.raises(RainaheadError, match="no forecast"):
        read_forecast(tmp_path / "f.zarr")
