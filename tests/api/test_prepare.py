import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import drifting_grid, grid_of, stormy_stations
from provider_files import cf_dataset, era5, saved, showers, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.formats.grid.series import lazy_variable
from rainahead.formats.prepared import VERSION_KEY
from rainahead.formats.writers.observations import chunk_shape


def _stations():
    record = stormy_stations(2, 3).assign_coords(station=["007", "=1+1", "Århus, NA"]).drop_isel(time=[5, 6])
    record["rain"][3] = np.nan
    return record.assign_coords(borrowed_rain=1).assign_attrs(interval="10min", notes="One.\nTwo.")


@pytest.mark.parametrize("suffix", [".zarr", ".nc"])
def test_grids_read_back_identical(tmp_path, suffix):
    rain = showers(30)
    rain[2, 1] = np.nan
    sources = [
        write_odim(tmp_path / "one.h5", rain[2]),
        era5(rain, spacing=0.1, running=True, start="2021-06-01T05:00"),
        era5(rain).isel(valid_time=slice(None, None, 6)),
        grid_of(rain, t2m=rain - 5).isel(time=[0, 3]).assign_attrs(project="mine"),
    ]
    for source in sources:
        xr.testing.assert_identical(
            rainahead.prepare(source, tmp_path / f"out{suffix}"), rainahead.read(source)
        )


@pytest.mark.parametrize("suffix", [".zarr", ".nc", ".csv"])
def test_stations_read_back_identical(tmp_path, suffix):
    xr.testing.assert_identical(rainahead.prepare(_stations(), tmp_path / f"out{suffix}"), _stations())


def test_the_csv_is_a_plain_table_without_formulas(tmp_path):
    rainahead.prepare(_stations(), tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table["station"].unique()) == ["007", "'=1+1", "Århus, NA"]
    assert table["rain_mmh"].sum() == pytest.approx(float(_stations()["rain"].sum()))


@pytest.mark.parametrize(
    ("shape", "frames"), [((100, 20, 30), 24), ((5, 20, 30), 5), ((100, 640, 640), 4), ((9, 3500, 7000), 1)]
)
def test_chunks(shape, frames):
    chunks = chunk_shape(grid_of(np.broadcast_to(np.float32(0), shape)))
    assert chunks[0] == frames
    assert 4 * np.prod(chunks) <= 8e6


@pytest.mark.parametrize("suffix", [".zarr", ".nc"])
def test_memory_stays_far_below_the_record(tmp_path, suffix):
    record = grid_of(np.broadcast_to(np.float32(0), (320, 500, 500)))
    record["rain"] = lazy_variable(_dry, record["rain"].shape, {"units": "mm h-1"})
    rainahead.prepare(drifting_grid(3), tmp_path / f"imports{suffix}")
    tracemalloc.start()
    rainahead.prepare(record, tmp_path / f"out{suffix}")["rain"][100:104].load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < record["rain"].nbytes / 2


def _dry(*wanted):
    return np.zeros([len(positions) for positions in wanted], np.float32)


def test_a_newer_format_is_refused(tmp_path):
    rainahead.prepare(_stations(), table := tmp_path / "a.csv")
    table.write_bytes(table.read_bytes().replace(b'version"": 1', b'version"": 2'))
    newer = drifting_grid(3).assign_attrs({VERSION_KEY: 2})
    for source in (table, saved(newer, tmp_path / "a.nc"), newer):
        with pytest.raises(RainaheadError, match=r"format 2.*Upgrade"):
            rainahead.read(source)


def test_a_table_that_was_cut_or_changed_is_refused(tmp_path):
    rainahead.prepare(_stations(), table := tmp_path / "a.csv")
    whole = table.read_bytes()
    for changed in (whole[:-9], whole[: whole.rindex(b"\n", 0, -1) + 1], whole.replace(b",", b";")):
        table.write_bytes(changed)
        with pytest.raises(RainaheadError, match=r"a\.csv.*cut off, or was changed"):
            rainahead.read(table)


def test_a_table_that_a_spreadsheet_has_saved(tmp_path):
    record = rainahead.prepare(stormy_stations(2, 2), table := tmp_path / "a.csv")
    pd.read_csv(table).to_csv(table, sep=";", decimal=",", index=False, lineterminator="\r\n")
    again = rainahead.read(table)
    for name in record.data_vars:
        np.testing.assert_allclose(again[name], record[name], rtol=1e-6)


def test_a_store_that_lost_a_chunk_is_refused(tmp_path):
    rainahead.prepare(drifting_grid(30), store := tmp_path / "a.zarr")
    assert json.loads((store / ".zattrs").read_text())[VERSION_KEY] == 1
    (store / "rain" / "1.0.0").unlink()
    with pytest.raises(RainaheadError, match=r"a\.zarr.*chunks of rain are missing"):
        rainahead.read(store)


def test_a_failure_leaves_the_earlier_output(tmp_path):
    first = rainahead.prepare(drifting_grid(3), tmp_path / "out.zarr").load()
    record = rainahead.read(source := saved(cf_dataset(showers()), tmp_path / "a.nc"))
    source.unlink()
    with pytest.raises(RainaheadError, match=r"a\.nc"):
        rainahead.prepare(record, tmp_path / "out.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]
    xr.testing.assert_identical(rainahead.read(tmp_path / "out.zarr"), first)


@pytest.mark.parametrize(
    ("output", "message"), [("a.nc", "one of the inputs"), ("b.csv", "A grid"), ("b", ".zarr")]
)
def test_the_command_refuses_a_wrong_output(run, tmp_path, output, message):
    before = saved(cf_dataset(showers()), tmp_path / "a.nc").read_bytes()
    code, _, error = run("prepare", tmp_path, "-o", tmp_path / output)
    assert code == 1
    assert message in error
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_the_command_takes_the_reading_options(run, tmp_path):
    source = saved(cf_dataset(showers(), units=None), tmp_path / "a.nc")
    options = ("--units", "mm", "--bbox", "8,49.5,8.5,50", "--start", "2021-06-01T00:05")
    assert run("prepare", source, "-o", tmp_path / "a.zarr", *options)[0] == 0
    np.testing.assert_allclose(rainahead.read(tmp_path / "a.zarr")["rain"], 12 * showers()[1:, :3, :3])


@pytest.mark.parametrize("option", ["weather", "target"])
def test_a_file_that_lends_weather_or_rain_is_never_replaced(tmp_path, option):
    station, lender = stormy_stations(days=2), tmp_path / "lender.csv"
    rainahead.prepare(station, lender)
    before = lender.read_bytes()
    with pytest.raises(RainaheadError, match="one of the inputs"):
        rainahead.prepare(station[["pwv"]], lender, **{option: lender})
    assert lender.read_bytes() == before


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".zarr"])
def test_replaces_its_own_earlier_output_and_no_other_data(tmp_path, suffix):
    station, own, raw = stormy_stations(days=2), tmp_path / f"own{suffix}", tmp_path / f"raw{suffix}"
    rainahead.prepare(station, own)
    assert rainahead.prepare(station.isel(time=slice(10)), own).sizes["time"] == 10
    save = {
        ".nc": station.to_netcdf,
        ".csv": station.to_dataframe().to_csv,
        ".zarr": station.drop_vars("station").to_zarr,
    }
    save[suffix](raw)
    with pytest.raises(RainaheadError, match="would be lost"):
        rainahead.prepare(station, raw)
