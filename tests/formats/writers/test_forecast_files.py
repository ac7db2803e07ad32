import csv
import json

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from made_up import BERN, POLAR, UTM, grid_forecast, station_forecast
from rasterio.warp import transform

from rainahead import RainaheadError, write
from rainahead.data.points import parse_point
from rainahead.formats.forecasts import read_forecast
from rainahead.products.places import at_points

FORECASTS = {
    "projected": lambda: grid_forecast(UTM, variables="rain,rain_mean,rain_probability,motion"),
    "polar": lambda: grid_forecast(POLAR),
    "degrees": lambda: grid_forecast("degrees", variables="total,peak", thresholds=[1]),
    "dry and unplaced": lambda: grid_forecast(None, scale=0),
    "one cell": lambda: grid_forecast().isel(y=[3], x=[3]),
    "stations": lambda: station_forecast().assign_coords(inputs=("station", ["rain, pwv", "rain"])),
    "point": lambda: at_points(grid_forecast(), BERN),
}


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("name", FORECASTS)
def test_reads_back_whole(tmp_path, name, suffix):
    forecast, path = FORECASTS[name]().assign_attrs(notes="One.\nTwo."), tmp_path / f"f{suffix}"
    before = forecast.copy(deep=True)
    write(forecast, path)
    xr.testing.assert_identical(forecast, before)
    with xr.open_dataset(path) as plain:
        xr.testing.assert_equal(plain, forecast)
    back = read_forecast(path)
    xr.testing.assert_equal(back, forecast)
    assert forecast.attrs.items() <= back.attrs.items()
    assert all(back[variable].attrs == forecast[variable].attrs for variable in forecast)
    write(back, path)
    xr.testing.assert_equal(read_forecast(path), forecast)


@pytest.mark.parametrize("name", [*FORECASTS, "pysteps"])
def test_passes_the_cf_checker(tmp_path, name):
    from compliance_checker.cf.cf_1_8 import CF1_8Check
    from compliance_checker.suite import CheckSuite

    write(
        FORECASTS.get(name, FORECASTS["polar"])(),
        tmp_path / "f.nc",
        layout=None if name in FORECASTS else name,
    )
    suite = CheckSuite()
    suite.checkers = {"cf": CF1_8Check}
    with netCDF4.Dataset(tmp_path / "f.nc") as file:
        results, crashes = suite.run_all(file, ["cf"])["cf"]
    findings = {result.name for result in results if result.value[0] < result.value[1]}
    assert len(results) > 10 and not crashes
    # CF allows (time, station), and recommends the reverse.
    assert findings == ({"§2.4 Dimensions"} if name in ("stations", "point") else set())


def test_a_station_with_no_forecast_has_no_inputs(tmp_path):
    forecast = station_forecast().assign_coords(inputs=("station", np.array(["rain", np.nan], object)))
    write(forecast, tmp_path / "f.nc")
    assert read_forecast(tmp_path / "f.nc")["inputs"].values.tolist() == ["rain", ""]


@pytest.mark.parametrize("place", [UTM, POLAR, "degrees"])
def test_geotiff_has_bern_where_gdal_finds_it(tmp_path, place):
    forecast = grid_forecast(place, variables="rain,motion", members=0, thresholds=[2])
    write(forecast, tmp_path / "f.tif")
    with rasterio.open(tmp_path / "f.tif") as file:
        (x,), (y,) = transform("EPSG:4326", file.crs, [BERN[1]], [BERN[0]])
        assert file.index(x, y) == (10, 20)
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert np.isnan(file.nodata)
        np.testing.assert_array_equal(file.read([1, 2, 3, 4]), forecast["rain"])
        assert file.descriptions[3:5] == ("rain_mm_h +20min", "rain_probability_2_mm_h +5min")
        assert file.descriptions[-1] == "motion_v_m_s"
        assert file.tags(1)["time"] == "2021-06-01T00:20:00Z"


def test_geotiff_refuses_cells_of_several_sizes(tmp_path):
    with pytest.raises(RainaheadError, match="cells of one size"):
        write(grid_forecast().isel(x=[0, 1, 2, 9]), tmp_path / "f.tif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("members", "name"), [(3, "rain_members"), (0, "rain")])
@pytest.mark.parametrize("place", [POLAR, "degrees", None])
def test_pysteps_reads_its_layout(tmp_path, members, name, place):
    from pysteps.io import import_netcdf_pysteps

    forecast = grid_forecast(place, members=members)
    write(forecast, tmp_path / "f.nc", layout="pysteps")
    rates, about = import_netcdf_pysteps(str(tmp_path / "f.nc"), onerror="raise", dtype="float32")
    np.testing.assert_array_equal(rates, forecast[name])
    assert (about["unit"], about["leadtimes"].tolist()) == ("mm/h", [5, 10, 15, 20])
    assert str(about["timestamps"][0]) == "2021-06-01 00:20:00"
    assert ("+lat_0=90.0 +lat_ts=60.0" in about.get("projection", "")) == (place == POLAR)
    back = read_forecast(tmp_path / "f.nc")
    xr.testing.assert_equal(*(one[name].drop_vars("crs", errors="ignore") for one in (back, forecast)))


@pytest.mark.parametrize("place", [UTM, POLAR, "degrees"])
def test_a_point_is_its_cell(tmp_path, place):
    forecast = grid_forecast(place)
    cell = forecast.isel(y=10, x=20)
    write(forecast, tmp_path / "f.csv", point=BERN)
    write(forecast, tmp_path / "f.json", point="46.951083N 7.438632E")
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["lead_min"].tolist() == [5, 10, 15, 20]
    np.testing.assert_array_equal(table["rain_mm_h"].astype("f4"), cell["rain"])
    np.testing.assert_array_equal(table["rain_member_2_mm_h"].astype("f4"), cell["rain_members"][2])
    (station,) = json.loads((tmp_path / "f.json").read_text())["stations"]
    assert (station["latitude"], station["longitude"]) == BERN
    assert station["forecasts"][3]["rain_probability"]["2"] == pytest.approx(
        cell["rain_probability"].values[1, 3]
    )
    assert station["forecasts"][3]["rain_members"] == pytest.approx(cell["rain_members"].values[:, 3])


def test_a_point_beyond_the_date_line():
    forecast = grid_forecast("degrees")
    forecast["x"] = ("x", (np.arange(160.0, 200) + 180) % 360 - 180, {"units": "degrees_east"})
    for longitude in (-170, 190):
        np.testing.assert_array_equal(
            at_points(forecast, (46.95, longitude))["rain"][:, 0], forecast["rain"][:, 10, 30]
        )


@pytest.mark.parametrize(
    "text", ["-33.9,-70.6", " -33.9, -70.6 ", "33.9s 70.6w", "33.9° S, 70.6° W", "(-33.9; -70.6)"]
)
def test_points_as_people_type_them(text):
    assert parse_point(text) == (-33.9, -70.6)


@pytest.mark.parametrize(
    ("forecast", "point", "message"),
    [
        ("projected", BERN[::-1], "outside the grid"),
        ("degrees", (46.95, 9.41), "outside the grid"),
        ("dry and unplaced", BERN, "does not say where"),
        ("stations", BERN, "is for stations"),
        ("projected", "46,95,7,44", "Cannot read point"),
        ("projected", (np.nan, 7), "Cannot read point"),
        ("projected", None, "`point`"),
    ],
)
def test_points_that_cannot_be_had(tmp_path, forecast, point, message):
    with pytest.raises(RainaheadError, match=message):
        write(FORECASTS[forecast](), tmp_path / "f.csv", point=point)


def test_tables_keep_stations_apart_and_unknown_empty(tmp_path):
    forecast = station_forecast()
    forecast["total"][0, 0] = np.nan
    write(forecast, tmp_path / "f.csv")
    write(forecast, tmp_path / "f.json")
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["station"].tolist() == ["Lyngby", "Lyngby", "Zürich", "Zürich"]
    np.testing.assert_array_equal(table["total_mm"], [np.nan, 4, 4, 8])
    stations = json.loads((tmp_path / "f.json").read_text())["stations"]
    assert [[row["total"] for row in station["forecasts"]] for station in stations] == [[None, 4], [4, 8]]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "+41", "-x", "@A1", " =2", "\tx", 'a,"b"\nc', "a;=3"]
    write(station_forecast(names), tmp_path / "f.csv")
    with (tmp_path / "f.csv").open(newline="") as file:
        written = [row["station"] for row in csv.DictReader(file)][::2]
    assert written == [f"'{name}" for name in names[:6]] + names[6:]
    assert '"a;=3"' in (tmp_path / "f.csv").read_text()


def test_geotiff_refuses_a_rotated_pole_whose_projection_it_would_lose(tmp_path):
    rotated = "+proj=ob_tran +o_proj=eqc +o_lat_p=40 +o_lon_p=0 +lon_0=10 +R=6371229"
    with pytest.raises(RainaheadError, match="rotated pole"):
        write(grid_forecast(rotated), tmp_path / "forecast.tif")
