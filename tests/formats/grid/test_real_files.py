"""Files as the providers wrote them, against values worked out without Rainahead."""

import numpy as np
import pytest

import rainahead
from rainahead.data.geometry import projection_of


@pytest.mark.parametrize(
    ("path", "frames", "mean", "highest", "missing", "last"),
    [
        ("era5/zip-named-nc.nc", 168, 0.58036, 23.660, 0, "2023-09-07T23:00"),
        ("era5/old-cds", 24, 0.01190, 1.184, 0, "2020-01-01T23:00"),
        ("era5/yukon.grib", 744, 0.04536, 1.094, 0, "2023-01-31T23:00"),
        ("era5/land-netcdf.nc", 744, 0.04017, 2.614, 1 / 744, "2020-01-31T23:00"),
        ("era5/land-grib.zip", 744, 0.04017, 2.614, 1 / 744, "2020-01-31T23:00"),
        ("era5/ten-separate-runs.nc", 3840, 0.09735, 52.878, 0, "2024-06-16T23:00"),
        ("era5/every-sixth-hour.nc", 2840, 0.10588, 17.688, 0, "2025-12-10T18:00"),
        ("radar/odim/T_PAAH21*180000*", 1, 0.14518, 1205.22, 0.499, "2018-08-24T18:00"),
        ("radar/odim/T_PABV21*", 1, 0.22166, 2734.365, 0.491, "2024-11-26T01:00"),
        ("radar/odim/T_PASH22*", 1, 0.08475, 51.26, 0.486, "2024-11-26T01:00"),
        ("radar/mrms/*000000*", 1, 0.13520, 148.8, 0.358, "2019-06-10T00:00"),
        ("radar/knmi", 4, 0.30768, 11.52, 0.744, "2010-08-26T03:15"),
        ("radar/bom", 4, 3.78503, 90.9, 0, "2020-10-31T05:30"),
        ("radar/geotiff", 4, 2.55859, 8.3, 0, "2014-11-04T03:00"),
        ("radar/imerg", 4, 0.67974, 49.846, 0, "2023-11-12T22:00"),
    ],
)
def test_values(real_data, path, frames, mean, highest, missing, last):
    record = rainahead.read(real_data / "formats" / path, units="0.1mm" if "geotiff" in path else None)
    rain = record["rain"].values
    assert len(rain) == frames
    assert record["time"].values[-1] == np.datetime64(last)
    assert np.nanmean(rain, dtype=np.float64) == pytest.approx(mean, abs=6e-6)
    assert (np.nanmin(rain), np.nanmax(rain)) == pytest.approx(
        (0, highest), abs=0.06 if "imerg" in path else 2e-3
    )
    assert np.isnan(rain).mean() == pytest.approx(missing, abs=6e-4)


@pytest.mark.parametrize(
    ("folder", "frames", "variables"),
    [("era5-france", 744, {"rain", "temperature"}), ("era5-telangana", 2376, {"rain"})],
)
def test_a_download_folder_is_one_record(real_data, folder, frames, variables):
    record = rainahead.read(real_data / "hourly" / folder)
    assert (record.sizes["time"], set(record)) == (frames, variables)


@pytest.mark.parametrize(
    ("path", "last", "mean", "highest", "missing"),
    [
        ("faults/real/knmi-pcp", "2021-06-22T20:00", 0.0357, 9.29, 0.195),
        ("faults/real/dwd-radolan-ry", "2020-01-01T15:25", 0.000476, 50.88, 0.220),
        ("faults/real/dwd-rv-hdf5", "2025-09-23T08:55", 0.0419, 22.18, 0.471),
        ("faults/real/fmi-geotiff", "2016-09-28T14:45", 0.2606, 74.88, 0.679),
        ("nwp/ecmwf", "2025-07-30T00:00", 0.131, 4.50, 0.5),
        ("nwp/arpege_*", "2018-05-02T00:00", 0.0531, 3.56, 0),
    ],
)
def test_national_radar_and_weather_models(real_data, path, last, mean, highest, missing):
    record = rainahead.read(real_data / path)
    rain = record["rain"].values
    assert record["time"].values[-1] == np.datetime64(last)
    found = np.nanmean(rain, dtype=np.float64), np.nanmax(rain), np.isnan(rain).mean()
    assert found == pytest.approx((mean, highest, missing), rel=2e-3)


@pytest.mark.parametrize(
    ("path", "importer", "options"),
    [
        ("formats/radar/odim/T_PAAH21*180000*", "opera_hdf5", None),
        ("formats/radar/knmi", "knmi_hdf5", None),
        ("faults/real/knmi-pcp", "knmi_hdf5", "qty=DBZH"),
        ("formats/radar/bom/*050000*", "bom_rf3", None),
    ],
)
def test_importers_agree_with_our_readers(real_data, path, importer, options):
    pytest.importorskip("pysteps")
    theirs = rainahead.read(real_data / path, importer=importer, importer_options=options)
    np.testing.assert_allclose(theirs["rain"], rainahead.read(real_data / path)["rain"], atol=1e-4, rtol=1e-5)


def test_openmrg_cells_lie_where_its_own_latitudes_say(real_data):
    import pyproj
    import xarray as xr

    path = real_data / "sites" / "openmrg_rad_8d.nc"
    record = rainahead.read(path)
    to_degrees = pyproj.Transformer.from_crs(projection_of(record), 4326, always_xy=True)
    east, north = to_degrees.transform(*np.meshgrid(record["x"], record["y"]))
    with xr.open_dataset(path, engine="netcdf4") as original:
        assert np.abs(north - original["lat"]).max() < 0.02
        assert np.abs(east - original["lon"]).max() < 0.04


def test_every_day_of_era5_and_land_is_told_alone(real_data):
    """Each cut holds few hours, some of them dry."""
    for name in ("land-netcdf.nc", "zip-named-nc.nc"):
        whole = rainahead.read(real_data / "formats" / "era5" / name)["rain"].load()
        for first in range(1, 160, 13):
            part = whole[first : first + 3]
            times = part["time"].values
            cut = rainahead.read(real_data / "formats" / "era5" / name, start=times[0], end=times[-1])
            np.testing.assert_array_equal(cut["rain"], part)
