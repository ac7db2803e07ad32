import gzip

import numpy as np
import pyproj
import pytest
from provider_files import mrms_message, showers, write_fmi_pgm, write_geotiff, write_knmi, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.data.geometry import cell_size_km, projection_of

CODES = {"nodata": 255.0, "undetect": 0.0}
STORED = np.array([[255, 0, 126], [104, 104, 104]], np.uint8)


def first_cell(record):
    to_degrees = pyproj.Transformer.from_crs(projection_of(record), 4326, always_xy=True)
    return to_degrees.transform(record["x"].values[0], record["y"].values[0])


@pytest.mark.parametrize("level", ["data", "dataset"])
@pytest.mark.parametrize(
    ("what", "options", "rate"),
    [
        ({"quantity": "RATE"}, {}, 126),
        ({"quantity": "RATE", "gain": 0.1, "offset": 1.0}, {}, 13.6),
        ({"quantity": "ACRR", "gain": 0.1}, {}, 50.4),
        ({"quantity": "DBZH", "gain": 0.5, "offset": -23.0}, {}, 50 ** (1 / 1.6)),
        ({"quantity": "DBZH", "gain": 0.5, "offset": -23.0}, {"zr": "100, 2"}, 10),
    ],
)
def test_odim(tmp_path, level, what, options, rate):
    record = rainahead.read(
        write_odim(tmp_path / "composite", STORED, level=level, **what, **CODES), **options
    )
    np.testing.assert_allclose(record["rain"][0, 0], [np.nan, 0, rate], rtol=1e-5)
    assert record["time"].values[0] == np.datetime64("2021-06-01T12:00")
    assert first_cell(record) == pytest.approx((10.0156, 54.991), abs=1e-3)


def test_hourly_totals_every_quarter_hour(tmp_path):
    for minute in ("00", "15"):
        write_odim(
            tmp_path / f"{minute}.h5", STORED, time=f"2021-06-01T12:{minute}", quantity="ACRR", minutes=60
        )
    record = rainahead.read(tmp_path)
    assert (record.attrs["step"], record.attrs["interval"], record["rain"][0, 0, 2]) == ("15min", "1h", 126)


def test_several_quantities_in_one_folder(tmp_path):
    for quantity in ("ACRR", "DBZH", "RATE", "HGHT"):
        write_odim(tmp_path / f"{quantity}.h5", STORED, quantity=quantity, gain=0.1, **CODES)
    record = rainahead.read(tmp_path)
    assert (list(record), float(record["rain"][0, 0, 2])) == (["rain"], pytest.approx(12.6))
    assert "left out ACRR, DBZH" in record.attrs["notes"]
    assert rainahead.read(tmp_path, variable="acrr")["rain"][0, 0, 2] == pytest.approx(50.4)
    write_odim(tmp_path / "later.h5", STORED, quantity="DBZH", time="2021-06-02")
    with pytest.raises(RainaheadError, match=r"several quantities.*`variable`"):
        rainahead.read(tmp_path)


def test_a_cross_section_is_refused(tmp_path):
    with pytest.raises(RainaheadError, match=r"volume\.h5.*XSEC"):
        rainahead.read(write_odim(tmp_path / "volume.h5", STORED, object="XSEC"))


@pytest.mark.parametrize(
    "storage", [{"chunks": (13, 7)}, {"shuffle": True}, {"compression": None}, {"dtype": ">f8"}]
)
def test_a_box_on_a_projection(tmp_path, storage):
    rain = showers(1, (100, 100))
    path = write_odim(tmp_path / "a.h5", rain[0], storage=storage)
    np.testing.assert_array_equal(rainahead.read(path)["rain"], rain)
    record = rainahead.read(path, bbox=(10.5, 54, 11, 54.5))
    assert first_cell(record) == pytest.approx((10.5, 54.5), abs=0.03)
    row, column = (int(abs(record[axis][0] - edge) // 2000) for axis, edge in (("y", -2.1e6), ("x", 1.95e6)))
    np.testing.assert_array_equal(record["rain"][0, :9, :9], rain[0, row : row + 9, column : column + 9])


def test_knmi(tmp_path):
    stored = np.array([[65535, 0, 50], [1, 1, 1]], np.uint16)
    record = rainahead.read(write_knmi(tmp_path / "total.h5", stored))
    np.testing.assert_allclose(record["rain"][0, 0], [np.nan, 0, 6])
    assert first_cell(record) == pytest.approx((5.19, 52.10), abs=0.02)  # De Bilt
    assert cell_size_km(record) == pytest.approx((0.959, 0.959), abs=1e-3)  # the map is true at 60 N
    echo = write_knmi(
        tmp_path / "echo.h5", stored, parameter="REFLECTIVITY_[DBZ]", formula="GEO = 1.44 * PV + -32"
    )
    np.testing.assert_allclose(rainahead.read(echo)["rain"][0, 0], [np.nan, 0, 50 ** (1 / 1.6)], rtol=1e-5)


def test_mrms_plain_and_gzipped(tmp_path):
    rates = np.array([[-3, -1, 0, 12.5]] * 2)
    (tmp_path / "a").write_bytes(mrms_message(rates))
    (tmp_path / "b").write_bytes(gzip.compress(mrms_message(rates, dataTime=2)))
    record = rainahead.read(tmp_path)
    np.testing.assert_array_equal(record["rain"][:, 0], [[np.nan, np.nan, 0, 12.5]] * 2)
    assert (record.attrs["step"], record["x"].values[0]) == ("2min", -130)


def test_mrms_reflectivity(tmp_path):
    path = tmp_path / "MRMS_MergedReflectivityQCComposite_00.50_20210601-000000.grib2"
    path.write_bytes(mrms_message(np.array([[-999, -99, 40]] * 2), category=10, number=0))
    np.testing.assert_allclose(rainahead.read(path)["rain"][0, 0], [np.nan, 0, 50 ** (1 / 1.6)], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("rain_202106011230.tif", None),
        ("2021-06-01T12-30-00Z_1km.tiff", None),
        ("r.20210601_1230_202106011230", None),
        ("3B-HHR.3IMERG.20210601-S120000-E122959.0720.tif", None),
        ("AQC211521230V.tif", "AQC%y%j%H%M"),
        ("202106011200_202106011230.tif", "_%Y%m%d%H%M.tif"),
    ],
)
def test_geotiff_with_the_time_in_its_name(tmp_path, name, pattern):
    path = write_geotiff(tmp_path / name, STORED, nodata=255)
    record = rainahead.read(path, units="0.1mm/h", time_pattern=pattern)
    np.testing.assert_allclose(record["rain"][0, 0], [np.nan, 0, 12.6])
    assert record["time"].values[0] == np.datetime64("2021-06-01T12:30")
    assert first_cell(record) == pytest.approx((4.375, 45.44), abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("202106011230.tif", {}, "no units.*`units`"),
        ("rain.tif", {"units": "mm/h"}, "`time_pattern`"),
        ("20210601_10min.tif", {"units": "mm/h"}, "`time_pattern`"),
        ("202106011200_202106011230.tif", {"units": "mm/h"}, "several times"),
        ("202106011230.tif", {"units": "mm/h", "time_pattern": "x%Y%j"}, "does not fit"),
    ],
)
def test_geotiff_asks_for_what_it_lacks(tmp_path, name, options, message):
    with pytest.raises(RainaheadError, match=f"{name}.*{message}"):
        rainahead.read(write_geotiff(tmp_path / name, STORED), **options)


@pytest.mark.parametrize("options", [None, "gzipped=true"])
def test_a_national_format_through_pysteps(tmp_path, capsys, options):
    pytest.importorskip("pysteps")
    capsys.readouterr()
    for minute in ("00", "05"):
        write_fmi_pgm(tmp_path / f"2016092816{minute}_fmi.pgm.gz", np.array([[255, 0, 144]] * 2, np.uint8))
    record = rainahead.read(tmp_path, importer="fmi_pgm", importer_options=options)
    np.testing.assert_allclose(record["rain"][1, 0], [np.nan, 0, (1e4 / 223) ** (1 / 1.53)], rtol=1e-5)
    assert first_cell(record) == pytest.approx((24.01, 60.013), abs=0.005)
    assert (record.attrs["step"], capsys.readouterr().out) == ("5min", "")
    for importer, message in (
        ("fmi", "no importer 'fmi'.*fmi_pgm"),
        ("mch_gif", "product"),
        ("saf_crri", "fmi.pgm"),
        ("dwd_radolan", "upside down.*Leave out `importer`"),
    ):
        with pytest.raises(RainaheadError, match=message):
            rainahead.read(tmp_path, importer=importer)
