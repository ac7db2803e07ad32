import numpy as np
from generated import stormy_stations
from provider_files import cf_dataset, saved

import rainahead
from rainahead.formats import description


def _quarter_wet(frames):
    return cf_dataset(np.tile([[0, 0, 0, 1, np.nan]], (frames, 2, 1)), units="mm")


def test_a_grid(run, tmp_path):
    dataset = _quarter_wet(8).drop_isel(time=[3, 4])
    dataset["height"] = dataset["precip"].isel(time=0, drop=True)
    code, text, _ = run("inspect", saved(dataset, tmp_path / "a.nc"))
    words = " ".join(text.split())
    assert code == 0
    for fact in (
        "a.nc (NetCDF)",
        "2 x 5 cells",
        "west 8.00, south 49.75",
        "Step 5min",
        "Gaps 1, with 2 stamps absent; the longest is 10min, after 2021-06-01 00:10 UTC",
        "wet share 25.0%",
        "Left out height",
        "rain mm h-1 0 3 12 20.0% precip (mm)",
    ):
        assert fact in words


def test_a_station():
    record = stormy_stations(2)
    record["rain"][:] = 1
    text = rainahead.inspect(record)
    assert "S0: latitude 45, longitude 7, height 100 m" in text
    assert "48.00 mm in all" in text
    assert repr(text).splitlines() == text.splitlines()
    assert "all missing, which is not dry" in rainahead.inspect(record.assign(rain=record["rain"] * np.nan))


def test_a_large_record_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(description, "_MOST_VALUES", 50)
    assert "from 5 evenly spread stamps" in rainahead.inspect(_quarter_wet(20))
