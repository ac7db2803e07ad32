import bz2
import lzma
import tarfile
import zipfile

import h5py
import numpy as np
import pyproj
import pytest
from provider_files import cf_dataset, saved, showers, write_geotiff, write_knmi, write_odim, write_radolan

import rainahead
from rainahead import RainaheadError
from rainahead.data.geometry import cell_size_km, cells_of, geographic_bounds
from rainahead.formats.stamps import families

AT_40_DBZ = 50 ** (1 / 1.6)
CODES = np.array([[255, 0, 144]] * 2, np.uint8)


def first_row(path, **options):
    return rainahead.read(path, **options)["rain"].values[0, 0]


def test_code_0_is_dry_in_knmis_reflectivity(tmp_path):
    path = write_knmi(tmp_path / "a.h5", CODES, parameter="REFLECTIVITY_[DBZ]", formula="GEO=0.5*PV+-32")
    with h5py.File(path, "r+") as root:
        root["image1/calibration"].attrs.update(calibration_missing_data=[0], calibration_out_of_image=[255])
    np.testing.assert_allclose(first_row(path), [np.nan, 0, AT_40_DBZ], rtol=1e-5)


def test_knmis_netcdf_is_stamped_at_the_start(tmp_path):
    span = {
        "product_datetime_start": "01-JUN-2021;00:00:00.000",
        "product_datetime_end": "01-JUN-2021;00:05:00.000",
    }
    dataset = cf_dataset(showers(1), units="kg m-2").assign(overview=((), 0, span))
    record = rainahead.read(saved(dataset, tmp_path / "a.nc"))
    assert record["time"].values[0] == np.datetime64("2021-06-01T00:05")
    np.testing.assert_allclose(record["rain"], showers(1) * 12)


@pytest.mark.parametrize("codes", [{"nodata": 0.0, "undetect": 0.0}, {"undetect": 0.0}])
def test_odim_that_does_not_declare_its_code_for_unseen(tmp_path, codes):
    path = write_odim(tmp_path / "a.h5", CODES, gain=0.1, **codes)
    np.testing.assert_allclose(first_row(path), [np.nan, 0, 14.4], rtol=1e-5)


def test_odim_with_its_cell_size_beside_the_map(tmp_path):
    with h5py.File(path := write_odim(tmp_path / "a.h5", CODES), "r+") as root:
        for key in ("xscale", "yscale"):
            root.require_group("dataset1/where").attrs[key] = root["where"].attrs.pop(key)
    assert cell_size_km(rainahead.read(path)) == (2, 2)


@pytest.mark.parametrize("group", ["dataset1/data1/quality1", "dataset2/data1"])
def test_odims_total_quality_comes_with_the_rain(tmp_path, group):
    for name, quantity in (("rate", "RATE"), ("total", "ACRR")):
        with h5py.File(write_odim(tmp_path / f"{name}.h5", CODES, quantity=quantity), "r+") as root:
            root.require_group(group).pop("data", None)
            root[f"{group}/data"] = np.array([[255, 0, 50 if name == "rate" else 9]] * 2, np.uint8)
            root.require_group(f"{group}/what").attrs.update(
                quantity="QIND", gain=0.01, nodata=255, undetect=0
            )
    write_odim(tmp_path / "later.h5", CODES, time="2021-06-01T12:15")
    np.testing.assert_allclose(rainahead.read(tmp_path)["quality"][:, 0], [[np.nan, 0, 0.5], [np.nan] * 3])


def test_frames_marked_as_forecasts_are_passed_over(tmp_path):
    with tarfile.open(tmp_path / "rv.tar", "w") as archive:
        for minute in range(0, 30, 5):
            path = write_odim(tmp_path / f"rv_{minute}", CODES, time=f"2021-06-01T12:{minute:02}")
            with h5py.File(path, "r+") as root:
                root.require_group("dataset1/how").attrs["simulated"] = np.bytes_(str(minute > 0))
            archive.add(path, path.name)
    record = rainahead.read(tmp_path / "rv.tar")
    assert record["time"].values.tolist() == [np.datetime64("2021-06-01T12:00", "ns").item()]
    assert record.attrs["notes"].count("forecasts") == 1
    with pytest.raises(RainaheadError, match="rv_5: it is a forecast"):
        rainahead.read(tmp_path / "rv_5")


def test_radolan(tmp_path):
    pytest.importorskip("wradlib")
    stored = np.zeros((900, 900), "<u2")
    stored[0, :4] = 50, 0x1000 | 50, 0x2000 | 2500, 0x8000 | 2490  # plain, from gauges, unseen, clutter
    write_radolan(tmp_path / "rv_005", stored, product="RV", tokens="PR E-02INT   5VV   5")
    path = write_radolan(tmp_path / "rv_000", stored, product="RV", tokens="PR E-02INT   5VV   0")
    record = rainahead.read(tmp_path)
    np.testing.assert_allclose(record["rain"][:, -1, :5], [[6, 6, np.nan, np.nan, 0]], rtol=1e-6)
    # DWD gives the grid's corners as 46.9526 N 3.5889 E and 54.7405 N 15.7208 E.
    rows, columns, _ = cells_of(record, [46.9526 + 0.001, 54.7405 - 0.001], [3.5889 + 0.001, 15.7208 - 0.002])
    assert (rows.tolist(), columns.tolist()) == ([899, 0], [0, 899])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(RainaheadError, match="rv_000 is truncated"):
        rainahead.read(path)
    echo = np.full((900, 900), 145, np.uint8)
    echo[-1, :2] = 250, 0
    path = write_radolan(tmp_path / "rx", echo, product="RX", tokens="PR E+00INT   5")
    np.testing.assert_allclose(first_row(path)[:3], [np.nan, 0, AT_40_DBZ], rtol=1e-5)


@pytest.mark.parametrize("is_nested", [True, False])
def test_geotiff_with_its_packing_in_the_metadata(tmp_path, is_nested):
    rasterio = pytest.importorskip("rasterio")
    items = {"Observation time": "202106011230", "Quantity": "Corrected reflectivity"}
    items |= {"Gain": "0.5", "Offset": "-32", "Nodata": "255", "Undetect": "0"}
    nested = "".join(f'<Item name="{name}">{value}</Item>\n' for name, value in items.items())
    with rasterio.open(write_geotiff(tmp_path / "a.tif", CODES), "r+") as image:
        image.update_tags(**({"GDAL_METADATA": nested} if is_nested else items))
    np.testing.assert_allclose(first_row(tmp_path / "a.tif"), [np.nan, 0, AT_40_DBZ], rtol=1e-5)


ASCII = (
    "ncols 3\nnrows 2\nxllcorner 500000\nyllcorner 5500000\ncellsize 1000\nNODATA_value -9\n-9 0 2.5\n1 1 1\n"
)


@pytest.mark.parametrize(
    "text",
    [
        ASCII,
        "\ufeff" + ASCII.upper().replace("\n", "\r\n").replace(" ", "\t"),
        ASCII.replace("2.5", "2,5").replace("1 1 1", "1\n1 1"),
        ASCII.replace("corner 500000", "center 500500").replace("corner 5500000", "center 5500500"),
    ],
)
@pytest.mark.parametrize("packing", ["plain", "xz", "bz2", "zip"])
def test_esri_ascii(tmp_path, text, packing):
    name, projection = "rain_202106011230", pyproj.CRS(32632).to_wkt("WKT1_ESRI")
    if packing == "zip":
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr(f"in/{name}.asc", text), archive.writestr(f"in/{name}.prj", projection)
    else:
        compress, suffix = {"xz": (lzma.compress, ".xz"), "bz2": (bz2.compress, ".bz2")}.get(
            packing, (bytes, "")
        )
        (tmp_path / f"{name}.asc{suffix}").write_bytes(compress(text.encode()))
        (tmp_path / f"{name}.prj").write_text(projection)
    record = rainahead.read(tmp_path, units="mm/h")
    np.testing.assert_array_equal(record["rain"][0], [[np.nan, 0, 2.5], [1, 1, 1]])
    assert (record["x"].values[0], record["y"].values[0]) == (500500, 5501500)
    assert geographic_bounds(record)[:2] == pytest.approx((9.007, 49.657), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ASCII[:-3], "5 values for 2 x 3"),
        (ASCII.replace("2.5", "x"), "corrupt"),
        (ASCII.replace("1000", "1"), "prj"),
    ],
)
def test_esri_ascii_that_is_short_or_unclear(tmp_path, text, message):
    (tmp_path / "202106011230.asc").write_text(text)
    with pytest.raises(RainaheadError, match=f"202106011230.asc.*{message}"):
        rainahead.read(tmp_path, units="mm/h").load()


def test_dwds_ascii_grids_need_no_option(tmp_path):
    text = ASCII.replace(" 500000", " -523462").replace("5500000", "-4658645").replace("2.5", "25")
    (tmp_path / "RW_20210601-1250.asc").write_text(text)
    record = rainahead.read(tmp_path)
    np.testing.assert_allclose(record["rain"][0, 0], [np.nan, 0, 2.5])
    assert geographic_bounds(record)[:2] == pytest.approx((3.594, 46.957), abs=2e-3)


@pytest.mark.parametrize(
    ("head", "told"),
    [
        (b"\0\0\2\0\x07\xe4" + bytes(510) + b"\0\0\2\0", "Nimrod.*Iris"),
        (b"PAAH21 EUOC 010000\r\r\nBUFR\0\1\0\4", "BUFR"),
        (b"SDUS54 KOUN 010000\r\r\nDPRTLX\r\r\n\0", "level III"),
        (b"P5\n# obstime 202106010000\n", "fmi_pgm"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, head, told):
    (tmp_path / "radar.dat").write_bytes(head + bytes(50))
    with pytest.raises(RainaheadError, match=f"radar.dat: it is .*{told}"):
        rainahead.read(tmp_path)


def test_an_importer_is_refused_where_the_file_contradicts_what_it_assumes(tmp_path):
    pytest.importorskip("pysteps")
    importing = {"importer": "odim_hdf5", "importer_options": "qty=ACRR"}
    path = write_odim(tmp_path / "202106011200.h5", CODES, quantity="ACRR", minutes=15, nodata=255.0)
    np.testing.assert_array_equal(first_row(path, **importing), first_row(path))
    write_odim(path, CODES, quantity="ACRR", minutes=60)
    with pytest.raises(RainaheadError, match=r"202106011200\.h5.*assumes.*Leave out `importer`"):
        rainahead.read(path, **importing)


def test_the_nowcasts_of_knmi_and_pysteps_are_no_observations(tmp_path):
    with h5py.File(path := write_knmi(tmp_path / "a.h5", CODES), "r+") as root:
        for number in (1, 2):
            root.require_group(f"image{number}").attrs["image_datetime_valid"] = (
                f"26-AUG-2010;0{number}:00:00"
            )
    with pytest.raises(RainaheadError, match="it is a forecast"):
        rainahead.read(path)
    leads = ("time", 300 * np.arange(1, 5), {"units": "seconds since 2021-06-01 12:00:00"})
    nowcast = cf_dataset(showers()).assign_coords(time=leads).assign_attrs(source="pysteps v1.21")
    with pytest.raises(RainaheadError, match="from 2021-06-01 12:00 UTC, which is no observation"):
        rainahead.forecast(saved(nowcast, tmp_path / "a.nc"), model="persistence")


@pytest.mark.parametrize("name", ["raa01-ry_10000-{}-dwd---bin.gz", "DE1200_RV{}.tar.bz2"])
def test_dwds_names_give_the_order_so_that_few_files_are_opened(name):
    [family], others = families([name.format(stamp) for stamp in ("2001011535", "1912312355")], None)
    assert ([key for key, _ in family], others) == (["2019-12-31 23:55:00", "2020-01-01 15:35:00"], [])
