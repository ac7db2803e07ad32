import gc
import gzip
import pickle
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from generated import drifting_grid, stormy_stations
from provider_files import cf_dataset, saved, showers, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.formats import gathering
from rainahead.formats.options import ReadOptions
from rainahead.formats.reading import read_record, read_records

RAIN = showers(40)
TIMES = pd.date_range("2021-06-01T22:00", periods=40, freq="5min")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for time, frame in zip(TIMES, RAIN, strict=True):
        (folder / f"{time:%Y/%m/%d}").mkdir(parents=True, exist_ok=True)
        write_odim(folder / f"{time:%Y/%m/%d/radar_%Y%m%d%H%M}.h5", frame, time=time)
    return folder


@pytest.fixture
def folder(archive, tmp_path):
    (tmp_path / "radar").mkdir()
    for file in archive.rglob("*.h5"):
        shutil.copy(file, tmp_path / "radar")
    return tmp_path / "radar"


@pytest.fixture
def probed(monkeypatch):
    names, probe = [], gathering.probe
    monkeypatch.setattr(gathering, "probe", lambda file, *rest: names.append(file.name) or probe(file, *rest))
    return names


def test_folders_patterns_and_unsorted_lists_agree(archive):
    files = sorted(archive.rglob("*.h5"))
    for source in (archive, f"{archive}/**/*.h5", [*files[::-1], files[3]], iter(files)):
        record = rainahead.read(source)
        np.testing.assert_array_equal(record["time"], TIMES)
        np.testing.assert_array_equal(record["rain"], RAIN)


@pytest.mark.parametrize("last", [39, 20])
def test_only_the_newest_files_are_opened(archive, probed, last):
    record = read_record(archive, ReadOptions(), until=TIMES[last] if last < 39 else None, frames=4)
    np.testing.assert_array_equal(record["rain"][-4:], RAIN[last - 3 : last + 1])
    assert len(probed) <= 6


def test_start_and_end_cut_before_opening(archive, probed):
    record = rainahead.read(archive, start=TIMES[10], end=TIMES[13])
    np.testing.assert_array_equal(record["rain"], RAIN[10:14])
    assert len(probed) <= 6
    for options in ({"start": "2022-01-01"}, {"end": "2020-01-01"}):
        with pytest.raises(RainaheadError, match=r"no data.*2021-06"):
            rainahead.read(archive, **options)


@pytest.mark.parametrize("hours", [-1, 1])
def test_names_in_local_time_change_nothing(archive, tmp_path, hours):
    for time, file in zip(TIMES, sorted(archive.rglob("*.h5")), strict=True):
        shutil.copy(file, tmp_path / f"{time + pd.Timedelta(hours=hours):%Y-%m-%d_%H%M}.h5")
    record = read_record(tmp_path, ReadOptions(), until=TIMES[20], frames=4)
    np.testing.assert_array_equal(record["rain"][-4:], RAIN[17:21])


def test_names_that_give_the_day_of_download_hide_nothing(tmp_path):
    for day, first in ((1, 20), (2, 0)):
        saved(
            cf_dataset(RAIN[first : first + 20], start=TIMES[first]), tmp_path / f"download_2024050{day}.nc"
        )
    np.testing.assert_array_equal(read_record(tmp_path, ReadOptions(), frames=4)["rain"][-4:], RAIN[-4:])
    np.testing.assert_array_equal(rainahead.read(tmp_path, end=TIMES[5])["rain"], RAIN[:6])


def test_a_variable_whose_files_run_on_after_the_rain(tmp_path):
    for name, units, day in (("rain", "mm/h", 1), ("t2m", "K", 1), ("t2m", "K", 2)):
        dataset = cf_dataset(RAIN + 280, name=name, units=units, start=f"2021-06-0{day}")
        saved(dataset, tmp_path / f"{name}_2021060{day}.nc")
    np.testing.assert_array_equal(read_record(tmp_path, ReadOptions(), frames=4)["temperature"], RAIN + 280)


def test_a_time_zone_is_not_ignored_on_a_grid(archive):
    with pytest.raises(RainaheadError, match="`timezone` is for stations"):
        rainahead.read(archive, timezone="Europe/Rome")


@pytest.mark.parametrize("fault", ["empty", "other grid", "other quantity"])
def test_nothing_after_the_issue_time_matters(folder, fault):
    path = folder / f"radar_{TIMES[21]:%Y%m%d%H%M}.h5"
    path.write_bytes(b"")
    if fault != "empty":
        write_odim(path, RAIN[0, :2], time=TIMES[21], quantity="RATE" if fault == "other grid" else "DBZH")
    record = read_record(folder, ReadOptions(), until=TIMES[20], frames=4)
    np.testing.assert_array_equal(record["rain"][-4:], RAIN[17:21])


def test_a_folder_that_is_being_written_to(folder):
    for name in (
        ".radar_202106020120.h5.x3F",
        "radar_202106020120.h5.part",
        "README.txt",
        "map.png",
        "log.txt",
    ):
        (folder / name).write_bytes(b"half")
    forecast = rainahead.forecast(folder, "persistence")
    for name in ("forecast.nc", "forecast.zarr"):
        rainahead.write(forecast, folder / name)
    (folder / ".partial-x").mkdir()
    for source in (folder, [file for file in folder.iterdir() if file.name != "log.txt"]):
        np.testing.assert_array_equal(rainahead.read(source)["rain"], RAIN)
    for source in (folder / "forecast.nc", forecast):
        with pytest.raises(RainaheadError, match="a forecast, not an observation"):
            rainahead.read(source)


def test_copies_are_dropped_and_contradictions_named(folder):
    shutil.copy(folder / "radar_202106012200.h5", folder / "copy.h5")
    np.testing.assert_array_equal(rainahead.read(folder)["rain"], RAIN)
    write_odim(folder / "other.h5", RAIN[0], time=TIMES[9])
    with pytest.raises(RainaheadError, match=r"22:45 UTC occurs twice.*other\.h5 and .*2245\.h5"):
        rainahead.read(folder).load()


def test_grids_and_steps_that_differ(tmp_path):
    saved(cf_dataset(RAIN[:4]), tmp_path / "a.nc")
    saved(cf_dataset(RAIN[:4], start="2021-06-02"), tmp_path / "b.nc")
    saved(cf_dataset(RAIN[:4], start="2021-06-03", step="1h"), tmp_path / "hourly.nc")
    with pytest.raises(RainaheadError, match=r"5min in .*b\.nc and 1h in .*hourly\.nc"):
        rainahead.read(tmp_path)
    saved(cf_dataset(RAIN[:4], spacing=1), tmp_path / "wide.nc")
    with pytest.raises(RainaheadError, match=r"grids differ.*a\.nc.*wide\.nc"):
        rainahead.read([tmp_path / "a.nc", tmp_path / "wide.nc"])
    records = read_records([tmp_path, drifting_grid(3)], ReadOptions())
    found = [(record.sizes["time"], record.attrs["step"]) for record in records]
    assert found == [(8, "5min"), (4, "1h"), (4, "5min"), (3, "5min")]


def test_observations_pass_through_untouched():
    for record in (drifting_grid(6), stormy_stations(2), drifting_grid(6).isel(time=[0, 1, 4])):
        assert rainahead.read(record) is record


def test_observations_that_were_changed_are_checked_again():
    record = drifting_grid(8)
    thinned = rainahead.read(record.isel(time=slice(None, None, 2)))
    assert (thinned.attrs["step"], thinned.attrs["interval"]) == ("10min", "5min")
    for changed in (record.transpose("x", "y", "time"), record.sortby("y"), record["rain"].astype(float)):
        np.testing.assert_array_equal(rainahead.read(changed)["rain"], record["rain"])


@pytest.mark.parametrize("packing", ["zip", "gztar", "bztar", "gzip"])
def test_a_lazy_record_pickles_and_outlives_what_was_unpacked(folder, tmp_path, monkeypatch, packing):
    if packing == "gzip":
        for file in folder.iterdir():
            file.write_bytes(gzip.compress(file.read_bytes()))
    source = folder if packing == "gzip" else shutil.make_archive(tmp_path / "all", packing, folder)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    stored = pickle.dumps(rainahead.read(source))
    gc.collect()
    assert not list(temporary.iterdir())
    np.testing.assert_array_equal(pickle.loads(stored)["rain"], RAIN)


def test_threads_read_windows_side_by_side(archive):
    rain = rainahead.read(archive)["rain"].variable
    with ThreadPoolExecutor(4) as pool:
        windows = list(pool.map(lambda first: rain[first : first + 3].values, range(36)))
    np.testing.assert_array_equal(windows, [RAIN[first : first + 3] for first in range(36)])


def test_a_file_that_changes_or_goes_before_loading_is_named(folder):
    rain = rainahead.read(folder)["rain"]
    write_odim(folder / "radar_202106012200.h5", RAIN[9] + 0.1, time="2021-06-03")
    (folder / "radar_202106012205.h5").unlink()
    for frame, message in enumerate((r"2200\.h5.*changed", r"2205\.h5.*No such file")):
        with pytest.raises(RainaheadError, match=message):
            rain[frame].load()
    np.testing.assert_array_equal(rain[2:], RAIN[2:])


def test_reading_radar_loads_no_library_that_it_does_not_need(archive):
    unneeded = {"netCDF4", "zarr", "eccodes", "rasterio", "torch", "matplotlib"}
    code = f"import rainahead, sys; rainahead.read(sys.argv[1]).load(); print(*{unneeded} & {{*sys.modules}})"
    assert not subprocess.check_output([sys.executable, "-c", code, archive]).split()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent.nc", {}, "absent.nc does not exist"),
        ("absent/*.nc", {}, "No data file"),
        ([], {}, "No data"),
        (np.zeros((2, 2, 2)), {}, "Cannot read a ndarray"),
        ("a.nc", {"bbox": "1,2,3"}, "west,south,east,north"),
        ("a.nc", {"start": "2021-01-02", "end": "2021-01-01"}, "start lies after"),
        ("a.nc", {"time_pattern": "%H%M"}, "whole date"),
        ("a.nc", {"zr": "200,0"}, "zr"),
    ],
)
def test_mistakes_in_the_call(source, options, message):
    with pytest.raises(RainaheadError, match=message):
        rainahead.read(source, **options)
