import pytest
from stand_ins import CUT, LOGIN_PAGE, THROTTLED, zipped

from rainahead import RainaheadError, fetch, read


@pytest.fixture(autouse=True)
def published(ngl):
    for year in (2008, 2010):
        ngl.files[f"/ABMF/ABMF.{year}.trop.zip"] = zipped({f"ABMF.{year}.001.trop.gz": b"one day"})


def test_years_that_exist_are_fetched_and_the_rest_named(ngl, tmp_path, run):
    ngl.faults["2010"] = [THROTTLED, CUT, LOGIN_PAGE]
    code, _, err = run("fetch", "ngl", "--station", "abmf", "--start", 2008, "--end", 2010, "-o", tmp_path)
    assert code == 0
    assert "nothing for ABMF in 2009" in err
    assert {f"/ABMF/{path.name}": path.read_bytes() for path in tmp_path.iterdir()} == ngl.files


def test_only_a_year_that_has_grown_is_fetched_again(ngl, tmp_path):
    fetch("ngl", tmp_path, stations="ABMF", start=2008, end=2010)
    grown = ngl.files["/ABMF/ABMF.2010.trop.zip"] = zipped({"a.gz": b"one day", "b.gz": b"and another"})
    assert fetch("ngl", tmp_path, stations=["ABMF"], start=2008, end=2010)[-1].read_bytes() == grown
    assert (len(ngl.gets("2008")), len(ngl.gets("2010"))) == (1, 2)


def test_a_failed_update_keeps_the_earlier_file(ngl, tmp_path):
    (path,) = fetch("ngl", tmp_path, stations="ABMF", start=2010, end=2010)
    earlier = path.read_bytes()
    ngl.files["/ABMF/ABMF.2010.trop.zip"] = b"not a ZIP"
    with pytest.raises(RainaheadError, match="damaged"):
        fetch("ngl", tmp_path, stations="ABMF", start=2010, end=2010)
    assert [left.read_bytes() for left in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize(
    ("stations", "message"),
    [("ABMF,XXXX", "nothing for XXXX in 2008"), ("../x", "four letters"), ("", "at least 1")],
)
def test_a_wrong_station_is_refused_before_any_download(ngl, tmp_path, stations, message):
    with pytest.raises(RainaheadError, match=message):
        fetch("ngl", tmp_path, stations=stations, start=2008, end=2008)
    assert not ngl.gets("")


def test_what_is_fetched_can_be_read(ngl, tmp_path, real_data):
    import gzip

    day = gzip.compress((real_data / "formats/gnss/ABMF.2008.246.trop").read_bytes())
    ngl.files["/ABMF/ABMF.2008.trop.zip"] = zipped({"ABMF.2008.246.trop.gz": day})
    fetch("ngl", tmp_path, stations="ABMF", start=2008, end=2008)
    assert read(tmp_path)["ztd"].values[0, 0] == pytest.approx(2662.8)
