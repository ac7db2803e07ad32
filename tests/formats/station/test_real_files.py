"""Files as providers and loggers write them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rainahead
from rainahead import RainaheadError

LAS_CRUCES = {
    "timezone": "UTC-6",
    "units": "mm",
    "column": ["temperature=Air Temp:C", "pressure=Barometric pressure:hPa"],
}
FINE_T = {"timezone": "UTC", "units": "mm", "column": ["temperature=t2m:K", "pressure=sp:hPa", "pwv=pwv:mm"]}
DAVIS = {
    "timezone": "UTC-3",
    "units": "mm",
    "column": ["temperature=Temp Out:C", "sea_level_pressure=Bar:hPa"],
}


def total_mm(record):
    return float(record["rain"].sum(dtype=float)) * (pd.Timedelta(record.attrs["step"]) / pd.Timedelta("1h"))


@pytest.mark.parametrize(
    ("name", "needed", "rows", "rain_mm"),
    [
        ("stations/jena.csv", {"timezone": "UTC+1", "encoding": "cp1252"}, 3000, 39.1),
        ("stations/las-cruces-2024.csv", LAS_CRUCES, 3000, 98.82),
        ("stations/FineT_B04.csv", FINE_T, 9125, 660.0),
        ("stations/weewx.sdb", {}, 5839, 77.72),
        ("stations/davis-weatherlink.txt", DAVIS, 352, 4.0),
        ("stations/TOA5_CR3000.data_2015_06_17_0010.dat", {"timezone": "UTC"}, 144, None),
        ("gnss/SA46hr_2016.plt", {"units": "mm"}, 16893, 257.1),
    ],
)
def test_rows_and_rain(real_data, name, needed, rows, rain_mm):
    path = real_data / "formats" / name
    record = rainahead.read(path, **needed)
    assert record.sizes["time"] == rows
    assert total_mm(record) == pytest.approx(rain_mm, abs=0.01) if rain_mm else "rain" not in record
    assert 260 < record["temperature"].mean() < 305
    if needed:
        with pytest.raises(RainaheadError, match=path.name) as asked:
            rainahead.read(path)
        assert all(f"`{option}=" in str(asked.value) for option in needed)


@pytest.mark.parametrize(
    ("name", "stations", "first_stamp", "variable", "first_value"),
    [
        ("ABMF.2008.246.trop", "ABMF", "2008-09-02 00:00", "pwv", 59.91),
        ("ABMF.2008.246.trop", "ABMF", "2008-09-02 00:00", "ztd", 2662.8),
        ("ABMF.2008.246.trop", "ABMF", "2008-09-02 00:00", "gradient_north", 0.57),
        ("bernese_v001_excerpt.tro", "ALIC", "2024-07-14 00:00", "gradient_east", -1.446),
        ("cod0epnfin_2024014_tro_slice.tro", "HOFN WTZR ZIMM", "2024-01-14 00:30", "ztd", 2361.3),
        ("eur0opsfin_2024014_07d_tro_slice.tro", "ONSA WTZR", "2024-01-14 00:30", "pwv", 8.031),
        ("ginan_excerpt.tro", "DARW MAW1 STR2", "2024-07-03 03:19", "ztd", 2443.98),
        ("cost716.dat", "AASC ABI0 ABY0 ADAC", "2021-02-01 03:00", "ztd", 2287.9),
        ("SA46hr_2016.plt", "SA46", "2016-01-01 16:30", "pressure", 93160),
        ("abvi0010.15m", "ABVI", "2015-01-01 00:00", "pressure", 101860),
        ("gode0030.96m", "GODE", "1996-01-03 00:30", "temperature", 276.85),
        ("rinex4_met.rnx", "BAKO", "2021-01-07 00:00", "humidity", 90),
        ("POTS00DEU_R_20232540000_01D_05M_MM.rnx.gz", "POTS", "2023-09-11 00:00", "pressure", 100580),
        ("BAUT00DEU_R_20223131300_01H_10S_MM.rnx", "BAUT", "2022-11-09 13:10", "rain", 0),
        ("ZTDW_Clock.txt", "ZTDW_Clock", "2018-01-02 01:00", "ztd", 2543.0),
    ],
)
def test_gnss_products(real_data, name, stations, first_stamp, variable, first_value):
    record = rainahead.read(
        real_data / "formats" / "gnss" / name, units="mm" if name.endswith("plt") else None
    )
    assert list(record["station"].values) == stations.split()
    assert record.indexes["time"][0] == pd.Timestamp(first_stamp)
    assert record[variable].values[0, 0] == pytest.approx(first_value, abs=0.006)


def test_suominet(real_data):
    folder = real_data / "formats" / "gnss"
    assert rainahead.read(folder / "SA46hr_2016.plt", units="mm")["pwv"].mean() == pytest.approx(
        16.59, abs=0.005
    )
    assert rainahead.read(folder / "KITThr_2017.plt")["rain"].isnull().all()


def test_rtklib_states(real_data):
    record = rainahead.read(real_data / "formats" / "gnss" / "esbc.pos.stat")
    assert 2405 < record["ztd"].min() < record["ztd"].max() < 2515
    assert record["latitude"].item() == pytest.approx(55.4936, abs=1e-4)
    assert 0 < record["jitter_up"].mean() < 1


def test_weewx_gives_the_stations_pressure_not_the_barometers(real_data):
    record = rainahead.read(real_data / "formats" / "stations" / "weewx.sdb")
    assert record["pressure"].mean() == pytest.approx(29.17224 * 3386.389, abs=5)


def test_local_export_matches_the_tidy_clock(real_data):
    record = rainahead.read(real_data / "formats/stations/las-cruces-2024.csv", **LAS_CRUCES)
    assert record.indexes["time"][0] == pd.Timestamp("2024-01-01 06:00")


def test_tidy_files_are_separate_records(real_data):
    from rainahead.formats.options import ReadOptions
    from rainahead.formats.reading import read_records

    records = {
        r["station"].item(): r
        for r in read_records(real_data / "stations", ReadOptions(station_per_file=True))
    }
    steps = {name: record.attrs["step"] for name, record in records.items()}
    assert steps == {"tucson": "30min", "wuhan": "1h", "lyngby": "10min", "las-cruces": "15min"}
    assert "pwv: 224 impossible" in records["wuhan"].attrs["notes"]
    assert "rain_peak" in records["lyngby"]


def test_gauges_under_the_radar(real_data, logged):
    gauges, radar = (real_data / "sites" / f"openmrg_{name}_8d.nc" for name in ("municp_gauge", "rad"))
    with pytest.raises(RainaheadError, match="`units="):
        rainahead.read(gauges)
    record = rainahead.read(gauges, units="mm")
    assert (record.sizes["station"], record["rain_peak"].attrs["averaging_interval"]) == (10, "1min")
    jarn = record.sel(station="Jarn")
    receiver = logged("30s", 23_000, "2015-07-22", ztd_mm=2400.0)
    place = {"latitude": jarn["latitude"].item(), "longitude": jarn["longitude"].item()}
    from_gauge = rainahead.read(receiver, target=gauges, target_units="mm", **place)["rain"][:, 0]
    from_radar = rainahead.read(receiver, target=radar, target_units="mm/h", **place)["rain"][:, 0]
    np.testing.assert_allclose(from_gauge, jarn["rain"].sel(time=from_gauge["time"]), rtol=1e-6)
    published = xr.load_dataset(radar)
    offsets = (published["lat"] - place["latitude"]) ** 2 + (
        0.535 * (published["lon"] - place["longitude"])
    ) ** 2
    above = published["R"].isel(offsets.argmin(...)).rolling(time=2).mean().sel(time=from_radar["time"])
    np.testing.assert_allclose(from_radar, above, atol=1e-3)


@pytest.mark.parametrize(
    ("folder", "needed", "rain_mm", "peak_mmh"),
    [
        ("iem-asos-2013", {}, 278.4, 16.8),
        ("davis-tips-tharandt", {"column": "rain=davis1:mm", "timezone": "UTC+1"}, 526.2, 36),
        ("hobo-2020", {"units": "0.1mm"}, 79.2, None),
        ("open-meteo-gmt", {}, 20.5, None),
    ],
)
def test_gauges_as_providers_write_them(real_data, folder, needed, rain_mm, peak_mmh):
    record = rainahead.read(real_data / "faults" / "real" / folder, **needed)
    assert total_mm(record) == pytest.approx(rain_mm, abs=0.05)
    assert peak_mmh is None or record["rain"].max() == pytest.approx(peak_mmh, abs=0.05)
