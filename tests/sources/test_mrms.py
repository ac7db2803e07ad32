import gzip
import os
import random
import threading
from types import SimpleNamespace

import offline
import pandas as pd
import pytest
from stand_ins import CUT, EMPTY, LOGIN_PAGE, THROTTLED, Reply

from rainahead import RainaheadError, fetch
from rainahead.sources import mrms, web

ONE = {"start": "2024-05-01T23:50", "end": "2024-05-01T23:50"}


def publish(bucket, start, count):
    for stamp in pd.date_range(start, periods=count, freq="2min"):
        key = f"/CONUS/PrecipRate_00.00/{stamp:%Y%m%d}/MRMS_PrecipRate_00.00_{stamp:%Y%m%d-%H%M%S}.grib2.gz"
        bucket.files[key] = gzip.compress(random.Random(key).randbytes(5000))


def clocks(paths):
    return [path.name[-15:-11] for path in paths]


@pytest.fixture(autouse=True)
def published(bucket):
    publish(bucket, "2024-05-01T23:40", 20)


def test_a_period_over_midnight_and_several_pages(bucket, tmp_path, run):
    code, out, err = run(
        "fetch", "mrms", "--start", "2024-05-01T23:52", "--end", "2024-05-02T00:08", "-o", tmp_path
    )
    assert (code, out) == (0, f"9 files are in {tmp_path}.\n")
    assert "9 of 9 files to download, 45.2 kB" in err
    files = sorted(tmp_path.iterdir())
    assert clocks(files) == ["2352", "2354", "2356", "2358", "0000", "0002", "0004", "0006", "0008"]
    assert all(path.read_bytes() in bucket.files.values() for path in files)


def test_a_day_ends_at_its_end_and_frames_can_be_thinned(tmp_path):
    assert clocks(fetch("mrms", tmp_path, start="2024-05-01", end="2024-05-01", every="10min")) == [
        "2340",
        "2350",
    ]


def test_polling_for_the_newest_frames_downloads_only_new_ones(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(mrms, "now", lambda: pd.Timestamp("2024-05-02T00:21"))
    assert clocks(fetch("mrms", tmp_path, newest=3)) == ["0014", "0016", "0018"]
    publish(bucket, "2024-05-02T00:20", 1)
    assert clocks(fetch("mrms", tmp_path, newest=3)) == ["0016", "0018", "0020"]
    assert len(bucket.gets(".gz")) == 4


def test_late_frames_are_found_and_called_late(tmp_path, monkeypatch, run):
    monkeypatch.setattr(mrms, "now", lambda: pd.Timestamp("2024-05-03T09:00"))
    _, _, err = run("fetch", "mrms", "--newest", 2, "-o", tmp_path)
    assert clocks(sorted(tmp_path.iterdir())) == ["0016", "0018"]
    assert "late: its newest frame is of 2024-05-02 00:18 UTC" in err


@pytest.mark.parametrize("fault", [THROTTLED, Reply(status=503), EMPTY, CUT, LOGIN_PAGE], ids=range(5))
@pytest.mark.parametrize("where", ["/", ".gz"])
def test_passing_faults_are_outlasted(bucket, tmp_path, fault, where):
    bucket.faults[where] = [fault] * 2
    (path,) = fetch("mrms", tmp_path, **ONE)
    assert path.read_bytes() in bucket.files.values()
    assert not bucket.faults[where]


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_cut_download_asks_for_the_rest(bucket, tmp_path, takes_ranges):
    bucket.faults[".gz"], bucket.takes_ranges = [CUT], takes_ranges
    (path,) = fetch("mrms", tmp_path, **ONE)
    assert bucket.gets(".gz")[1].headers["Range"] == f"bytes={path.stat().st_size // 2}-"
    assert path.read_bytes() in bucket.files.values()


@pytest.mark.parametrize("fault", [THROTTLED, EMPTY, CUT, LOGIN_PAGE], ids=range(4))
def test_lasting_faults_end_after_the_tries_with_no_half_file(bucket, tmp_path, fault):
    bucket.faults[".gz"] = [fault] * 9
    with pytest.raises(RainaheadError, match=r"235000.grib2.gz from MRMS in 3 tries"):
        fetch("mrms", tmp_path, tries=3, **ONE)
    assert len(bucket.gets(".gz")) == 3
    assert not list(tmp_path.iterdir())


def test_waits_double_and_heed_the_server_within_a_limit(bucket, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(web, "FIRST_WAIT_S", 2)
    bucket.faults[".gz"] = [
        EMPTY,
        EMPTY,
        *(Reply(status=429, headers={"Retry-After": s}) for s in (30, 9999)),
    ]
    event = threading.Event()
    event.wait = waits.append
    monkeypatch.setattr(web, "threading", SimpleNamespace(Event=lambda: event))
    fetch("mrms", tmp_path, **ONE)
    assert waits == [2, 4, 30, 120]


def test_a_refusal_is_not_tried_again(bucket, tmp_path):
    bucket.faults[".gz"] = [Reply(status=403)] * 2
    with pytest.raises(RainaheadError, match=r"refused .* 403"):
        fetch("mrms", tmp_path, **ONE)
    assert len(bucket.gets(".gz")) == 1


def test_no_server_and_no_frames_are_explained(tmp_path, monkeypatch, closed_port):
    with pytest.raises(RainaheadError, match=r"no frames from 2019-01-01 00:00 UTC.* 2020-10-14"):
        fetch("mrms", tmp_path, start=2019, end=2019)
    monkeypatch.setenv("RAINAHEAD_MRMS_URL", closed_port)
    with pytest.raises(RainaheadError, match="list of files from MRMS in 2 tries"):
        fetch("mrms", tmp_path, tries=2, **ONE)


def test_a_short_file_is_replaced_and_only_old_leftovers_go(tmp_path):
    (path,) = fetch("mrms", tmp_path, **ONE)
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    for name in (".partial-killed", ".partial-running"):
        (tmp_path / name).mkdir()
    os.utime(tmp_path / ".partial-killed", (0, 0))
    fetch("mrms", tmp_path, **ONE)
    assert path.read_bytes() == whole
    assert [left.name for left in tmp_path.glob(".*")] == [".partial-running"]


def test_odd_keys_are_passed_over(bucket, tmp_path):
    for name in (
        "MRMS_PrecipRate_00.00_20240501-235000.grib2.gz.idx",
        "MRMS_PrecipRate_00.00_20240501-999999.grib2.gz",
    ):
        bucket.files[f"/CONUS/PrecipRate_00.00/20240501/{name}"] = b"x"
    assert len(fetch("mrms", tmp_path, start="2024-05-01T23:50", end="2024-05-02T00:00")) == 6


def test_dry_run_and_a_full_disk_download_nothing(bucket, tmp_path, monkeypatch):
    assert fetch("mrms", tmp_path / "new", dry_run=True, **ONE) == []
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(RainaheadError, match=r"needs 5.0 kB.* 1.0 kB free"):
        fetch("mrms", tmp_path / "new", **ONE)
    assert not bucket.gets(".gz")
    assert not list(tmp_path.iterdir())


def test_damaged_listings_raise_only_our_error(bucket):
    listing = bucket.answer(SimpleNamespace(query={"list-type": "2", "prefix": ""})).body
    seeded, refused = random.Random(0), 0
    for _ in range(2000):
        damaged = bytearray(listing)
        damaged[seeded.randrange(len(listing))] = seeded.randrange(256)
        try:
            mrms._parse_page(bytes(damaged))
        except web.TransientError:
            refused += 1
    assert 0 < refused < 2000


def test_the_guard_blocks_what_is_not_loopback(bucket, tmp_path, monkeypatch, only_loopback):
    assert offline.is_loopback("127.0.0.1") and offline.is_loopback("::1")
    assert not offline.is_loopback("192.0.2.1") and not offline.is_loopback("archive.invalid")
    assert set(web.ADDRESSES) < set(offline.SETTINGS)
    # The stand-in plays the outside host, so that a broken guard still reaches nothing else.
    monkeypatch.setattr(offline, "is_loopback", lambda host: False)
    with pytest.raises(RainaheadError):
        fetch("mrms", tmp_path, tries=1, **ONE)
    assert only_loopback.pop() == "127.0.0.1"
    assert not bucket.calls
