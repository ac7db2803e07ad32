"""An option that does not apply, or that contradicts the file, is refused by every verb."""

import numpy as np
import pandas as pd
import pytest
from provider_files import cf_dataset, saved, showers, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.sources.options import NglOptions

RAIN = showers(4)
TABLE = "time,rain_in\n2024-06-01T00:10Z,0.1\n2024-06-01T00:20Z,0.2\n"
VERBS = {
    "read": rainahead.read,
    "inspect": rainahead.inspect,
    "explore": rainahead.explore,
    "forecast": rainahead.forecast,
    "verify": rainahead.verify,
    "train": rainahead.train,
    "prepare": lambda path, **options: rainahead.prepare(path, path.with_name("prepared.nc"), **options),
}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "station.csv").write_text(TABLE)
    saved(cf_dataset(RAIN), tmp_path / "grid.nc")
    return {"grid": tmp_path / "grid.nc", "station": tmp_path / "station.csv"}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("grid", {"units": "mm"}, "contradicts `units`: precip is in mm/h"),
        ("grid", {"column": "rain=R"}, "`column` is for stations"),
        ("grid", {"zr": "300,1.4"}, "`zr` is for reflectivity"),
        ("station", {"units": "mm"}, "contradicts `units`: column 'rain_in' is in in"),
        ("station", {"bbox": "1,2,3,4"}, "`bbox`"),
        ("station", {"zr": "300,1.4"}, "`zr` is for grids"),
    ],
)
def test_through_every_verb(files, verb, kind, options, message):
    with pytest.raises(RainaheadError, match=message):
        VERBS[verb](files[kind], **options)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("grid", {"latitude": 45}, "is for stations"),
        ("grid", {"encoding": "cp1252"}, "is for stations"),
        ("grid", {"running_totals": True}, "is for amounts"),
        ("grid", {"importer_options": "product=AQC"}, "Name one"),
        ("station", {"timezone": "Europe/Rome"}, "contradicts `timezone`"),
        ("station", {"settle": "10min"}, "has no effect"),
        ("station", {"time_format": "%d.%m.%Y"}, "has no effect"),
        ("station", {"time_format": "%H:%M"}, "needs the year"),
        ("station", {"encoding": "klingon"}, "no known encoding"),
        ("station", {"units": "mm", "override": "timezone"}, "contradicts `units`"),
    ],
)
def test_other_options_without_effect(files, kind, options, message):
    with pytest.raises(RainaheadError, match=message):
        rainahead.read(files[kind], **options)


@pytest.mark.parametrize("kind", ["grid", "station"])
@pytest.mark.parametrize("options", [{"units": "mm"}, {"interval": "1h"}, {"stamps": "start"}])
def test_a_record_states_its_units_interval_and_stamps(files, tmp_path, kind, options):
    rainahead.prepare(files[kind], tmp_path / "prepared.nc")
    with pytest.raises(RainaheadError, match="contradicts"):
        rainahead.read(tmp_path / "prepared.nc", **options)


def test_options_that_agree_with_the_file_are_fine(files):
    np.testing.assert_array_equal(rainahead.read(files["grid"], units="mm h-1")["rain"], RAIN)
    amounts = cf_dataset(RAIN, units="kg m-2")
    np.testing.assert_allclose(rainahead.read(amounts, units="mm/5min")["rain"], 12 * RAIN)
    record = rainahead.read(files["station"], units="inches", timezone="Atlantic/Reykjavik")
    np.testing.assert_allclose(record["rain"][:, 0], [15.24, 30.48])


def test_a_wrong_file_is_overridden_on_request_and_with_a_note(files):
    grid = rainahead.read(files["grid"], units="mm", override="units")
    np.testing.assert_allclose(grid["rain"], 12 * RAIN)
    station = rainahead.read(files["station"], units="mm", timezone="UTC+2", override=["units", "timezone"])
    np.testing.assert_allclose(station["rain"][:, 0], [0.6, 1.2])
    assert station.indexes["time"][0] == pd.Timestamp("2024-05-31T22:10")
    assert "although precip is in mm/h" in grid.attrs["notes"]
    assert station.attrs["notes"].count("although") == 2


def test_an_option_serves_the_files_that_need_it(files, tmp_path):
    (tmp_path / "weather.csv").write_text("time,temp_c\n2024-06-01 02:10,5\n2024-06-01 02:20,6\n")
    record = rainahead.read([files["station"], tmp_path / "weather.csv"], timezone="Europe/Rome")
    assert record.sizes["time"] == 2 and record["temperature"].notnull().all()


@pytest.mark.parametrize("absent", ["absent.csv", "absent.json"])
def test_a_named_file_must_exist(files, absent):
    with pytest.raises(RainaheadError, match=f"{absent} does not exist"):
        rainahead.read([files["station"], absent])


@pytest.mark.parametrize(
    ("end", "last"),
    [
        ("2017-08", "2017-08-31 23:00"),
        ("2017-08-30", "2017-08-30 23:00"),
        ("2017-08-30T06:00", "2017-08-30 06:00"),
    ],
)
def test_an_end_includes_its_month_or_day_as_in_fetch(logged, end, last):
    table = logged("1h", 100, "2017-08-29", rain_mm=0.0)
    grid = cf_dataset(showers(100), start="2017-08-29", step="1h")
    ends = [rainahead.read(source, end=end).indexes["time"][-1] for source in (table, grid)]
    fetched = NglOptions.parse(start=2017, end=end, stations="ABMF").end
    assert [*ends, fetched.floor("h")] == [pd.Timestamp(last)] * 3


def test_what_a_grid_reader_assumed_is_a_note(tmp_path):
    write_odim(path := tmp_path / "a.h5", RAIN[0], time="2021-06-01", quantity="DBZH")
    assert "Z = 200 R^1.6" in rainahead.read(path).attrs["notes"]
    assert "notes" not in rainahead.read(path, zr=(300, 1.4)).attrs
    assert "cover one step, of 5min" in rainahead.read(cf_dataset(RAIN, units="mm")).attrs["notes"]
