import gzip
import io
import tarfile
import tempfile
import zipfile

import netCDF4
import numpy as np
import pytest
from provider_files import (
    cf_dataset,
    grib_message,
    mrms_message,
    saved,
    showers,
    write_geotiff,
    write_knmi,
    write_odim,
)

import rainahead
from rainahead import RainaheadError
from rainahead.formats import limits
from rainahead.runtime.isolation import Isolated

RAIN = showers(3, (20, 20))


def _zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def _netcdf(path):
    return saved(cf_dataset(RAIN), path, encoding={"precip": {"zlib": True}}).read_bytes()


def _tar(path):
    data = _netcdf(path)
    with tarfile.open(path, "w") as archive:
        for name in ("a.nc", "b.nc"):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        end = archive.offset
    path.write_bytes(path.read_bytes()[: end + 512])


WRITERS = {
    "nc": _netcdf,
    "classic.nc": lambda path: saved(cf_dataset(RAIN), path, format="NETCDF3_CLASSIC"),
    "odim.h5": lambda path: write_odim(path, RAIN[0]),
    "knmi.h5": lambda path: write_knmi(path, RAIN[0].astype(np.uint16)),
    "tif": lambda path: write_geotiff(path, RAIN[0]),
    "grib2": lambda path: path.write_bytes(mrms_message(RAIN[0]) + mrms_message(RAIN[1], dataTime=2)),
    "nc.gz": lambda path: path.write_bytes(gzip.compress(_netcdf(path))),
    "zip": lambda path: _zip(path, {"a.nc": _netcdf(path)}),
    "tar": _tar,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_truncated_file_is_named_wherever_it_stops(tmp_path, suffix):
    WRITERS[suffix](whole := tmp_path / f"whole_202106011200.{suffix}")
    assert rainahead.read(whole, units="mm/h", override="units")["rain"].max() > 0
    data = whole.read_bytes()
    for length in (0, 300, *(int(len(data) * share) for share in (0.37, 0.61, 0.9)), len(data) - 5):
        (cut := tmp_path / f"cut{length}_202106011200.{suffix}").write_bytes(data[:length])
        with pytest.raises(RainaheadError, match=cut.name):
            rainahead.read(cut, units="mm/h", override="units").load()


def test_damage_that_shows_only_on_loading_is_named(tmp_path):
    import h5py

    path = write_odim(tmp_path / "a.h5", RAIN[0])
    with h5py.File(path) as root:
        offset = root["dataset1/data1/data"].id.get_chunk_info(0).byte_offset
    data = bytearray(path.read_bytes())
    data[offset + 20 : offset + 60] = bytes(40)
    path.write_bytes(data)
    record = rainahead.read(path)
    with pytest.raises(RainaheadError, match=r"a\.h5 is truncated or corrupt"):
        record.load()


def test_a_grib_message_that_lost_its_start_is_not_passed_over(tmp_path):
    first, second, third = (mrms_message(RAIN[0, :2, :2], dataTime=minute) for minute in (0, 2, 4))
    (tmp_path / "a.grib2").write_bytes(first + b"XXXX" + second[4:] + third)
    with pytest.raises(RainaheadError, match="truncated or corrupt"):
        rainahead.read(tmp_path / "a.grib2")
    (tmp_path / "b.grib2").write_bytes(b"YAUP01 KWNR 010000\r\r\n" + first + bytes(700) + second + bytes(9))
    assert rainahead.read(tmp_path / "b.grib2").sizes["time"] == 2


@pytest.mark.parametrize(
    ("make", "keys", "position"),
    [(grib_message, {}, 60), (mrms_message, {}, 126), (mrms_message, {"packingType": "grid_png"}, 162)],
    ids=["section length", "unit of time", "bits per value"],
)
def test_damage_that_would_crash_or_hang_eccodes(tmp_path, make, keys, position):
    data = bytearray(make(RAIN[0], **keys))
    data[position] = 255
    (tmp_path / "a.grib").write_bytes(data)
    with pytest.raises(RainaheadError, match="truncated or corrupt"):
        rainahead.read(tmp_path / "a.grib").load()


def test_a_grib_1_message_too_long_for_its_length_field(tmp_path):
    rain = np.resize(RAIN, (2400, 2400))
    ends = {"latitudeOfLastGridPointInDegrees": 26.01, "longitudeOfLastGridPointInDegrees": 23.99}
    (tmp_path / "a.grib").write_bytes(grib_message(rain, west=0.0, paramId=228, **ends))
    record = rainahead.read(tmp_path / "a.grib", units="mm/h", override="units")
    np.testing.assert_allclose(record["rain"][0, -9:], rain[-9:], atol=1e-3)


@pytest.mark.parametrize("suffix", ["h5", "dat"])
def test_an_error_page_among_the_frames_is_named(tmp_path, suffix):
    write_odim(tmp_path / f"radar_1.{suffix}", RAIN[0])
    (tmp_path / f"radar_2.{suffix}").write_text("<html>503</html>")
    with pytest.raises(RainaheadError, match="radar_2"):
        rainahead.read(tmp_path)


def test_an_archive_stays_inside_its_temporary_folder(tmp_path, monkeypatch):
    data = _netcdf(tmp_path / "a.nc")
    (temporary := tmp_path / "deep" / "down").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    names = ("../../../out.nc", str(tmp_path / "absolute.nc"), "..\\..\\..\\windows.nc", "..", "sound.nc")
    record = rainahead.read(_zip(tmp_path / "a.zip", dict.fromkeys(names, data)))
    (own,) = temporary.iterdir()
    outside = {file.name for file in tmp_path.rglob("*") if file.is_file() and own not in file.parents}
    assert outside == {"a.nc", "a.zip"}
    np.testing.assert_array_equal(record["rain"], RAIN)


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [
        ("ARCHIVE_BYTES", "zip"),
        ("ARCHIVE_MEMBERS", "tar"),
        ("ARCHIVE_DEPTH", "zip"),
        ("COMPRESSED_FILE_BYTES", "nc.gz"),
        ("STAMPS", "nc"),
        *(("CELLS", suffix) for suffix in ("odim.h5", "knmi.h5", "tif", "grib2")),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, suffix):
    WRITERS[suffix](path := tmp_path / f"202106011200.{suffix}")
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(RainaheadError, match=f"{path.name}.*(limit|deep|may hold)"):
        rainahead.read(path, units="mm/h", override="units")


def test_a_small_file_that_declares_a_huge_grid_is_refused_unread(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as dataset:
        for name, size in (("time", 1), ("y", 10**9), ("x", 10**9)):
            dataset.createDimension(name, size)
        dataset.createVariable("rain", "f4", ("time", "y", "x"), chunksizes=(1, 10, 10))
    with pytest.raises(RainaheadError, match="beyond the limit of 200,000,000 cells"):
        rainahead.read(tmp_path / "a.nc")


@pytest.mark.parametrize("error", [MemoryError(), OSError("Can't read data (memory allocation failed)")])
def test_running_out_of_memory_says_so(tmp_path, monkeypatch, error):
    def fail(*arguments):
        raise error

    record = rainahead.read(write_odim(tmp_path / "a.h5", RAIN[0]))
    monkeypatch.setattr(Isolated, "call", fail)
    with pytest.raises(RainaheadError, match=r"a\.h5 does not fit in memory"):
        record.load()
