import doctest
import gzip
import lzma
import re
import shutil

import hatanaka
import numpy as np
import pandas as pd
import pytest
from gnss_files import as_clock_304, as_sp3_d, with_velocities, without_absent_lines

import rainahead
from rainahead import RainaheadError

needs_rtklib = pytest.mark.skipif(not shutil.which("rnx2rtkp"), reason="RTKLIB is not installed")
OBSERVATIONS = f"{'     3.05           OBSERVATION DATA    M':60}RINEX VERSION / TYPE\n{'':60}END OF HEADER\n"
NAVIGATION = OBSERVATIONS.replace("OBSERVATION DATA", "NAVIGATION DATA ")


@pytest.fixture(scope="module")
def morning(real_data, tmp_path_factory):
    """The first three hours: two as packed Hatanaka, and one as plain RINEX."""
    text = hatanaka.decompress(next((real_data / "ppp").glob("*.crx.gz")))
    start, middle, end = (text.index(b"> 2020 06 25 0%d 00 00" % hour) for hour in (0, 2, 3))
    folder = tmp_path_factory.mktemp("100% [rinex]")
    (folder / "a.crx.gz").write_bytes(hatanaka.compress(text[:middle]))
    (folder / "b.rnx").write_bytes(text[:start] + text[middle:end])
    return folder


@needs_rtklib
def test_delays_of_a_real_receiver(run, real_data, morning, tmp_path):
    code, _, said = run("ppp", morning, "--products", real_data / "ppp", "-o", tmp_path / "delays.csv")
    assert code == 0
    assert "ASH701945E_M SCIS is unknown" in said
    table = pd.read_csv(tmp_path / "delays.csv")
    assert (table["time"][0], len(table)) == ("2020-06-25T01:00:00Z", 240)
    assert table["ztd_mm"].between(2410, 2460).all()
    record = rainahead.read(tmp_path / "delays.csv")
    assert {"ztd", "gradient_north", "jitter_up"} <= set(record)
    assert record["height"].item() == pytest.approx(19, abs=1)  # 59.5 m above the ellipsoid

    shorter = rainahead.ppp(morning / "a.crx.gz", tmp_path / "delays.csv", products=real_data / "ppp")
    np.testing.assert_array_equal(shorter["ztd_mm"], table["ztd_mm"][:120])


@needs_rtklib
def test_a_backward_pass_keeps_the_start_and_warns(real_data, morning, tmp_path):
    table = rainahead.ppp(morning, tmp_path / "delays.csv", products=real_data / "ppp", backward=True)
    assert len(table) == 360
    assert table["ztd_mm"].between(2410, 2460).all()
    for source in (table, tmp_path / "delays.csv"):
        assert "seen later data" in rainahead.read(source).attrs["notes"]


@needs_rtklib
def test_the_example_in_its_docstring(real_data, morning, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rinex").symlink_to(morning)
    (tmp_path / "products").symlink_to(real_data / "ppp")
    example = doctest.DocTestParser().get_doctest(rainahead.ppp.__doc__, globals(), "ppp", None, None)
    assert tuple(doctest.DocTestRunner(verbose=False).run(example)) == (0, 2)


@needs_rtklib
def test_ocean_loading_is_applied_or_missed_aloud(real_data, morning, tmp_path):
    rows = "\n".join(["  .05000" * 11] * 3 + ["    10.0" * 11] * 3)
    tables = []
    for site in ("ESBC00DNK", "ONSA"):
        (tmp_path / "a.blq").write_text(f"$$ Ocean loading displacement\n  {site}\n$$\n{rows}\n")
        tables.append(rainahead.ppp(morning / "a.crx.gz", products=[real_data / "ppp", tmp_path]))
    assert ["BLQ" in table.attrs["notes"] for table in tables] == [False, True]
    assert (tables[0]["ztd_mm"] - tables[1]["ztd_mm"]).abs().max() > 1


@pytest.fixture(scope="module")
def products(real_data):
    """The day's products as text, with clocks for the morning only."""
    names = {"nav": "*MN.rnx.gz", "sp3": "*1770*SP3.gz", "clk": "*CLK.gz", "atx": "*atx.gz"}
    texts = {
        kind: gzip.decompress(next((real_data / "ppp").glob(name)).read_bytes()).decode()
        for kind, name in names.items()
    }
    return texts | {"clk": before(texts["clk"], "AS E01  2020  6 25  2 10")}


def before(text, mark):
    return text[: text.index(mark)]


def solved(morning, folder, texts, pack=bytes):
    folder.mkdir()
    for name, text in texts.items():
        (folder / name).write_bytes(pack(text.encode()))
    return rainahead.ppp(morning / "a.crx.gz", products=folder)


@needs_rtklib
@pytest.mark.parametrize("left_out", ["nothing", "atx"])  # without ANTEX, over 85 satellites are in use
def test_other_layouts_give_the_same_delays(morning, products, tmp_path, left_out):
    plain = {kind: text for kind, text in products.items() if kind != left_out}
    expected = solved(morning, tmp_path / "plain", plain)
    orbits = as_sp3_d(plain["sp3"])
    assert "\n+  116 " in orbits and without_absent_lines(orbits) != orbits
    if left_out == "nothing":
        orbits = without_absent_lines(orbits)
    other = plain | {"sp3": with_velocities(orbits), "clk": as_clock_304(plain["clk"])}
    table = solved(
        morning, tmp_path / "other", other, lambda raw: lzma.compress(raw.replace(b"\n", b"\r\n"), preset=0)
    )
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert ("clocks lack BeiDou" in table.attrs["notes"]) == (left_out == "atx")


@needs_rtklib
@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("clk", lambda text: text.replace("2020  6 25", "2020  6 24"), "have no clocks"),
        ("clk", lambda text: before(text, "AS E01  2020  6 25  1  0"), "T01:15 to .* no clocks"),
        ("clk", lambda text: text[:-30], "clk: the line 'AS G32 .* cut or damaged"),
        ("clk", lambda text: text.replace("\nAS ", "\nAR "), "clk: it holds no satellite clocks"),
        ("clk", lambda text: text.replace("   GPS   ", "   BDT   "), "clk: its epochs are in BDT"),
        ("clk", lambda text: "<!DOCTYPE html><title>Log in</title>", "clk: it is neither"),
        ("sp3", lambda text: before(text, "*  2020  6 25  1  0"), "have no orbits"),
        ("sp3", lambda text: text.replace("cc GPS", "cc TAI"), "sp3: its epochs are in TAI"),
        ("nav", lambda text: text.replace(" 2020 06 2", " 2020 06 1"), "have no navigation"),
        ("erp", lambda text: "version 2\n MJD Xpole\n58849.50 76614 282309 -1771665 4417\n", "2020-01-01"),
    ],
)
def test_a_product_that_rtklib_would_pass_over_is_refused(morning, products, tmp_path, kind, change, message):
    with pytest.raises(RainaheadError, match=message):
        solved(morning, tmp_path / "products", products | {kind: change(products.get(kind))})


@needs_rtklib
def test_clocks_at_two_spacings_are_refused(morning, products, tmp_path):
    galileo = re.sub(r"AS [GR].*\n", "", products["clk"])
    gps = re.sub(r"AS (?:[ER]|.{22}30\.).*\n", "", products["clk"])
    with pytest.raises(RainaheadError, match="gps: RTKLIB would pass over it"):
        solved(
            morning,
            tmp_path / "all",
            {"nav": products["nav"], "sp3": products["sp3"], "galileo": galileo, "gps": gps},
        )


@needs_rtklib
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.rnx": OBSERVATIONS}, "precise orbits .* `products`"),
        ({"a.rnx": NAVIGATION}, "no GNSS observations"),
        ({"a.rnx": "a shopping list"}, "a.rnx: it is neither"),
        (
            {"a.rnx": OBSERVATIONS, "b.rnx": NAVIGATION, "c.gz": "#cP2020" + " " * 80},
            "c.gz: it holds no orbits",
        ),
    ],
)
def test_what_is_missing_is_named(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    with pytest.raises(RainaheadError, match=message):
        rainahead.ppp(tmp_path, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_without_rtklib_it_says_how_to_get_it(tmp_path, monkeypatch):
    (tmp_path / "a.rnx").write_text(OBSERVATIONS)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RainaheadError, match="apt install rtklib"):
        rainahead.ppp(tmp_path / "a.rnx")
