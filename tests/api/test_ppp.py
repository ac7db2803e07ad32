import doctest
import gzip
import shutil

import hatanaka
import numpy as np
import pandas as pd
import pytest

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


@needs_rtklib
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.rnx": OBSERVATIONS}, "precise orbits .* `products`"),
        ({"a.rnx": NAVIGATION}, "no GNSS observations"),
        ({"a.rnx": "a shopping list"}, "a.rnx: it is neither"),
        ({"a.rnx": OBSERVATIONS, "b.rnx": NAVIGATION, "c.gz": "#cP2020" + " " * 80}, "no solution"),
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
