import gzip
import pickle
import shutil

import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from polar_files import NO_ECHO, SITE, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.formats import gathering
from rainahead.formats.options import ReadOptions
from rainahead.formats.polar.mapping import mapping_of
from rainahead.formats.reading import read_record

xradar = pytest.importorskip("xradar")
NOON = pd.Timestamp("2024-06-01T12:00")
EAST = (5.6, 50.0, 100.0)
EARTH = pyproj.Geod(ellps="WGS84")


def rate(dbz, a=200, b=1.6):
    return (10 ** (dbz / 10) / a) ** (1 / b)


def sky(dbz=NO_ECHO, rays=360, bins=40):
    return np.full((rays, bins), float(dbz))


def at(record, azimuth, km, site=SITE, frame=-1):
    """The rain at that bearing and distance from a radar."""
    x, y = pyproj.Proj(record["crs"].attrs["crs_wkt"])(*EARTH.fwd(*site[:2], azimuth, km * 1000)[:2])
    return float(record["rain"][frame].sel(x=x, y=y, method="nearest"))


def clocks(record):
    return list(record.indexes["time"].strftime("%H:%M"))


def scans(folder, starts_s, sweeps=None, name="xxabc", **header):
    """Each sweep takes 20 s. By default a scan's dBZ is 20 plus its number."""
    for number, start_s in enumerate(starts_s):
        time = NOON + pd.Timedelta(seconds=start_s)
        own = sweeps or {0.5: sky(20 + number, rays=36, bins=30)}
        write_odim(folder / f"{name}_{time:%Y%m%d%H%M%S}.h5", own, time=time, name=name, **header)


@pytest.mark.parametrize("other", [None, (20.0, 60.0, 0.0)])
def test_an_echo_lies_at_its_bearing_and_distance_on_any_grid(tmp_path, other):
    echo = sky(bins=200)
    echo[70, 150] = 50
    write_odim(tmp_path / "a.h5", {0.5: echo})
    if other:
        write_odim(tmp_path / "b.h5", {0.5: sky()}, site=other, name="far")
    record = rainahead.read(tmp_path)
    rain = record["rain"][0].fillna(0)
    x, y = (float((rain * record[axis]).sum() / rain.sum()) for axis in "xy")
    azimuth, _, metres = EARTH.inv(
        *SITE[:2], *pyproj.Proj(record["crs"].attrs["crs_wkt"])(x, y, inverse=True)
    )
    assert (azimuth, metres) == (pytest.approx(70.5, abs=0.08), pytest.approx(150_450, abs=200))


@pytest.mark.parametrize("bin_m", [75.0, 250.0, 300.0, 500.0, 960.0, 2000.0])
def test_a_ring_keeps_its_range_and_its_rain_and_leaves_the_rest_dry(tmp_path, bin_m):
    dbz, ring = sky(bins=int(40_000 / bin_m)), int(30_000 / bin_m)
    dbz[:, ring] = 50
    record = rainahead.read(write_odim(tmp_path / "a.h5", {0.0: dbz}, bin_m=bin_m))
    rain, distance_m, range_m = record["rain"][0], np.hypot(record["y"], record["x"]), (ring + 0.5) * bin_m
    assert float((rain * distance_m).sum() / rain.sum()) == pytest.approx(range_m, abs=30)
    assert float(rain.sum()) == pytest.approx(rate(50) * 2 * np.pi * range_m * bin_m / 1e6, rel=0.04)
    assert rain.where(abs(distance_m - range_m) > 700 + bin_m / 2).max() == 0


def test_rates_are_averaged_so_that_no_rain_is_lost(tmp_path):
    dbz = np.random.default_rng(0).choice([NO_ECHO, 20, 50], (360, 160))
    dbz[:, 150:] = NO_ECHO
    record = rainahead.read(write_odim(tmp_path / "a.h5", {0.0: dbz}, bin_m=250.0))
    bin_areas_km2 = np.radians(1) * (np.arange(160) + 0.5) * 0.25**2
    assert float(record["rain"].sum()) == pytest.approx((rate(dbz) * bin_areas_km2).sum(), rel=0.005)
    assert at(record, 45, 3) == pytest.approx((rate(20) + rate(50)) / 3, rel=0.3)


def test_no_echo_is_dry_and_no_data_is_filled_from_above_or_not_seen(tmp_path):
    low, high = sky(), sky(30)
    low[:90], high[:45] = np.nan, np.nan
    record = rainahead.read(write_odim(tmp_path / "a.h5", {1.5: high, 0.5: low, 25: sky(60)}))
    assert [at(record, azimuth, 20) for azimuth in (20, 70, 200)] == pytest.approx(
        [np.nan, rate(30), 0], nan_ok=True, rel=1e-5
    )
    assert np.isnan(record["rain"][0, 0, 0])


@pytest.mark.parametrize(("elevation", "km"), [(0.0, 250), (0.5, 227), (2.0, 120)])
def test_a_beam_that_is_too_high_or_too_far_sees_nothing(tmp_path, elevation, km):
    record = rainahead.read(write_odim(tmp_path / "a.h5", {elevation: sky(rays=36, bins=80)}, bin_m=5000.0))
    assert record.sizes["x"] / 2 == pytest.approx(km, abs=1)


def test_filtered_reflectivity_comes_first_and_unfiltered_never_stands_in(tmp_path):
    both = {0.5: {"TH": sky(50), "DBZH": sky(30)}}
    scans(tmp_path, (-20, 280, 880), both)
    scans(tmp_path, (580,), {0.5: {"TH": sky(50)}})
    record = rainahead.read(tmp_path)
    assert clocks(record) == ["12:00", "12:05", "12:15"] and at(record, 0, 9) == pytest.approx(rate(30), 1e-5)
    chosen = rainahead.read(tmp_path, variable="th")
    assert at(chosen, 0, 9) == pytest.approx(rate(50), 1e-5) and "no clutter filter" in chosen.attrs["notes"]
    with pytest.raises(RainaheadError, match="holds TH, DBZH"):
        rainahead.read(sorted(tmp_path.iterdir())[0], variable="ZDR")


def test_zr_is_the_option_or_the_files_own(tmp_path):
    path = write_odim(tmp_path / "a.h5", {0.5: sky(40)}, how={"zr_a": 300.0, "zr_b": 1.4})
    assert at(rainahead.read(path), 0, 9) == pytest.approx(rate(40, 300, 1.4), 1e-5)
    assert at(rainahead.read(path, zr="250,1.2"), 0, 9) == pytest.approx(rate(40, 250, 1.2), 1e-5)


@pytest.mark.parametrize("apart", [False, True])
def test_a_low_correlation_removes_insects_and_clutter_but_not_hail(tmp_path, apart):
    dbz, correlation = (
        np.repeat(values, 60)[:, None] * np.ones(40)
        for values in ([10, 35, 55, 55, 35, 35], [0.5, 0.7, 0.7, 0.4, 0.98, NO_ECHO])
    )
    write_odim(tmp_path / "a.h5", {0.5: {"DBZH": dbz} | ({} if apart else {"RHOHV": correlation})})
    if apart:
        write_odim(tmp_path / "b.h5", {0.5: {"RHOHV": correlation}})
    record = rainahead.read(tmp_path)
    assert [at(record, azimuth, 20) for azimuth in range(30, 360, 60)] == pytest.approx(
        [0, np.nan, rate(55), np.nan, rate(35), rate(35)], nan_ok=True, rel=1e-5
    )
    assert "RHOHV" in record.attrs["notes"]


@pytest.mark.parametrize("group", ["data2", "quality1", "data1/quality1"])
def test_a_low_quality_is_not_seen(tmp_path, group):
    quality = sky(1.0)
    quality[:45], quality[45:90] = 0.1, 0
    path = write_odim(tmp_path / "a.h5", {0.5: {"DBZH": sky(30), "QIND": quality}})
    with h5py.File(path, "r+") as root:
        root["dataset1"].move("data2", group)
    record = rainahead.read(path)
    assert [at(record, azimuth, 20) for azimuth in (20, 70, 200)] == pytest.approx(
        [np.nan, np.nan, rate(30)], nan_ok=True, rel=1e-5
    )


def test_packing_may_stand_on_the_sweep_and_rays_may_start_anywhere(tmp_path):
    dbz = sky(rays=100)
    dbz[:10] = 30
    path = write_odim(tmp_path / "a.h5", {0.5: dbz})
    with h5py.File(path, "r+") as root:
        root["dataset1/what"].attrs.update(root["dataset1/data1/what"].attrs)
        del root["dataset1/data1/what"]
        starts = (np.arange(100.0) + 300) % 360
        root.create_group("dataset1/how").attrs.update(startazA=starts, stopazA=(starts + 1) % 360)
    record = rainahead.read(path)
    assert [at(record, azimuth, 30) for azimuth in (305, 0, 35, 50, 290)] == pytest.approx(
        [rate(30), 0, 0, np.nan, np.nan], nan_ok=True, rel=1e-5
    )


@pytest.mark.parametrize(
    ("starts_s", "expected"),
    [
        ((-40, 260, 560), ["12:00", "12:05", "12:10"]),
        ((-22, 282, 578, 883), ["12:01", "12:06", "12:11", "12:16"]),
        ((0, 600, 1800), ["12:01", "12:11", "12:31"]),
        ((100,), ["12:02"]),
    ],
)
def test_a_stamp_follows_its_sweeps_closely_on_a_regular_step(tmp_path, starts_s, expected):
    scans(tmp_path, starts_s)
    record = rainahead.read(tmp_path)
    assert clocks(record) == expected
    assert record["rain"].max(("y", "x")).values == pytest.approx(rate(20 + np.arange(len(expected))), 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_no_frame_holds_a_later_scan_or_changes_when_later_files_are_cut_off(tmp_path, seed):
    starts_s = np.cumsum(np.random.default_rng(seed).integers(245, 295, 14)).tolist()
    scans(tmp_path, starts_s)
    ends = NOON + pd.to_timedelta(np.array(starts_s) + 20, "s")
    for record in (
        rainahead.read(tmp_path),
        rainahead.read(tmp_path, start="2024-06-01T12:20", end="2024-06-01T12:41"),
    ):
        stamps = record.indexes["time"]
        assert record.attrs["step"] == "5min" and (np.diff(stamps) == np.timedelta64(5, "m")).all()
        newest = ends.searchsorted(stamps, "right") - 1
        assert record["rain"].max(("y", "x")).values == pytest.approx(rate(20 + newest), 1e-5)
    assert len(stamps) >= 4


def test_a_cycle_without_its_lowest_sweep_makes_no_frame_and_a_rare_sweep_sets_no_step(tmp_path):
    scans(tmp_path, range(-100, 2400, 300), {1.5: sky(50, rays=36)})
    scans(tmp_path, range(-30, 2100, 300), {0.5: sky(30, rays=36)})
    scans(tmp_path, range(-200, 2100, 900), {0.1: sky(10, rays=36)})
    record = rainahead.read(tmp_path)
    assert (record.attrs["step"], clocks(record)[-1]) == ("5min", "12:35")
    assert record["rain"].max(("y", "x")).values == pytest.approx([rate(30)] * 8, 1e-5)


def test_radars_join_and_drop_out_on_one_grid_and_the_lower_beam_counts_most(tmp_path):
    scans(tmp_path, (-30, 270, 570), {0.5: sky(30, bins=60)}, name="west")
    scans(tmp_path, (180, 480, 780), {0.5: sky(40, bins=60)}, name="east", site=EAST)
    record = rainahead.read(tmp_path)
    assert clocks(record) == ["12:00", "12:05", "12:10", "12:15"]
    assert [at(record, 90, 30, EAST, frame) for frame in range(2)] == pytest.approx(
        [np.nan, rate(40)], nan_ok=True, rel=1e-5
    )
    across = [at(record, 90, km, frame=1) for km in range(-25, 70, 5)]
    assert across[0] == pytest.approx(rate(30), 1e-5) and across[-1] == pytest.approx(rate(40), 1e-5)
    assert np.diff(across).min() > -1e-4 and np.diff(across).max() < 0.2 * (rate(40) - rate(30))
    assert "west is missing" in record.attrs["notes"]


def test_the_slowest_radar_sets_the_step_unless_an_interval_is_given(tmp_path):
    scans(tmp_path, range(-30, 1500, 300), name="fast")
    scans(tmp_path, range(-30, 1500, 600), name="slow", site=EAST)
    assert rainahead.read(tmp_path).attrs["step"] == "10min"
    assert rainahead.read(tmp_path, interval="5min").sizes["time"] == 6


def test_a_radar_without_a_place_stands_alone_and_distant_ones_are_refused(tmp_path):
    lost = write_odim(tmp_path / "lost.h5", {0.5: sky(30)}, site=(0.0, 0.0, 0.0))
    here = write_odim(tmp_path / "here.h5", {0.5: sky(30)})
    far = write_odim(tmp_path / "far.h5", {0.5: sky(30)}, site=(-100.0, 30.0, 0.0), name="far")
    assert "crs" not in rainahead.read(lost).coords
    with pytest.raises(RainaheadError, match=r"lost\.h5 does not say where"):
        rainahead.read([lost, here])
    with pytest.raises(RainaheadError, match="too far apart"):
        rainahead.read([here, far])


def test_the_mapping_is_computed_once_though_the_rays_wander(tmp_path):
    scans(tmp_path, range(0, 1500, 300), {0.5: sky(30, bins=33)})
    for seed, path in enumerate(tmp_path.iterdir()):
        starts = np.arange(360) + np.random.default_rng(seed).uniform(0, 0.1, 360)
        with h5py.File(path, "r+") as root:
            root.create_group("dataset1/how").attrs.update(startazA=starts, stopazA=(starts + 1) % 360)
    mapping_of.cache_clear()
    assert rainahead.read(tmp_path).load().sizes["time"] == 5
    assert (mapping_of.cache_info().misses, mapping_of.cache_info().hits) == (1, 4)


def test_a_forecast_opens_only_the_newest_cycles_of_files_that_differ_in_digits(tmp_path, monkeypatch):
    for start_s, elevation in ((-80, 2.5), (-60, 1.5), (-40, 0.5)):
        scans(tmp_path, range(start_s, 6000, 300), {elevation: sky(30, rays=12, bins=5)})
    opened, probe = [], gathering.probe
    monkeypatch.setattr(gathering, "probe", lambda file, *rest: opened.append(file) or probe(file, *rest))
    assert 6 <= read_record(tmp_path, ReadOptions(), frames=6).sizes["time"] <= 8
    assert len(opened) <= 24


def test_a_zipped_volume_can_be_cut_pickled_and_prepared(tmp_path):
    volume = write_odim(tmp_path / "a.h5", {0.5: sky(30)})
    (packed := tmp_path / "a.h5.gz").write_bytes(gzip.compress(volume.read_bytes()))
    record = pickle.loads(pickle.dumps(rainahead.read(packed, bbox="4.9,49.9,5.1,50.1")))
    assert record["rain"].shape == (1, 22, 14) and np.allclose(record["rain"], rate(30), rtol=1e-5)
    rainahead.prepare(volume, tmp_path / "rain.nc")
    assert at(rainahead.read(tmp_path / "rain.nc"), 10, 10) == pytest.approx(rate(30), 1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", ["1", "1 in the order of its elevations", "2"])
def test_cfradial_gives_what_odim_gives_though_it_was_scanned_downwards(tmp_path, layout):
    low = np.random.default_rng(0).choice([NO_ECHO, 20, 50], (360, 40))
    odim = write_odim(tmp_path / "a.h5", {5.0: sky(60), 0.5: low})
    write = xradar.io.to_cfradial2 if layout == "2" else xradar.io.to_cfradial1
    write(xradar.io.open_odim_datatree(shutil.copy(odim, tmp_path / "copy.h5")), path := tmp_path / "a.nc")
    if "order" in layout:
        stored = xr.load_dataset(path).isel(time=np.roll(np.arange(720), 360))
        stored.assign(fixed_angle=("sweep", [0.5, 5.0])).to_netcdf(path := tmp_path / "b.nc")
    xr.testing.assert_allclose(rainahead.read(path), rainahead.read(odim), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "stamps", "mean", "site"),
    [
        ("bejab.pvol.hdf", ("00:05", "00:05"), 0.740, (3.0642, 51.1917)),
        ("meteo-france", ("06:55", "07:00"), 0.029, (3.8118, 50.1283)),
        ("2013051000000600dBZ.vol", ("00:01", "00:01"), 0.0025, (6.38, 50.8566)),
        ("dwd-dx.zip", ("16:00", "18:00"), 0.798, (8.0036, 47.8736)),
    ],
)
def test_real_files(real_data, name, stamps, mean, site):
    record = rainahead.read(real_data / "polar" / name)
    assert (clocks(record)[0], clocks(record)[-1]) == stamps
    assert float(record["rain"][-1].mean()) == pytest.approx(mean, rel=0.03)
    assert all(at(record, azimuth, 95, site) >= 0 for azimuth in (0, 90, 180, 270))


@pytest.mark.parametrize("name", ["dx", "2013051000000600dBZ.vol", "bejab.pvol.hdf"])
@pytest.mark.parametrize("share", [0.001, 0.03, 0.6])
def test_a_real_file_that_is_cut_short_is_refused(real_data, tmp_path, name, share):
    source = real_data / "polar" / name
    if name == "dx":
        shutil.unpack_archive(real_data / "polar" / "dwd-dx.zip", tmp_path / "dx")
        source = min((tmp_path / "dx").iterdir())
    (tmp_path / "cut").write_bytes(source.read_bytes()[: int(share * source.stat().st_size)])
    with pytest.raises(RainaheadError, match="cut is truncated"):
        rainahead.read(tmp_path / "cut").load()
