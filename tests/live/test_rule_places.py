import json

import numpy as np
import pytest
import xarray as xr
from generated import drifting_rain
from live_scenes import Site, posted

import rainahead
from rainahead.formats.forecasts import read_forecast
from rainahead.live.config import read_watch_file

WATCH = """
[[source]]
name = "radar"
files = "incoming/*.nc"
[forecast]
lead = "30min"
model = "persistence"
[[alert]]
name = "Flood"
places = ["basins.geojson", "homes.csv"]
over = "mean"
total_mm = 10
"""


def write_places(folder):
    """A quarter of Brook lies in column 4, and the rest in column 5."""
    edges = {"Brook": (8.0425, 8.0525), "Dry creek": (8.065, 8.085)}
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[w, 49.95], [e, 49.95], [e, 49.98], [w, 49.98]]],
            },
        }
        for name, (w, e) in edges.items()
    ]
    (folder / "basins.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (folder / "homes.csv").write_text("name,latitude,longitude\nMill,49.96,8.04\n")


def test_each_place_has_its_own_alert_in_the_watcher_and_in_the_test_of_rules(start, hook, tmp_path):
    write_places(tmp_path)
    site, rounds = start(text=WATCH + hook.setting)
    wet = np.eye(10)[4]
    rounds.play([0, 0, 60 * wet, 100 * wet, *[0] * 6])
    rounds.watcher.courier.finish()
    raised = [(own["name"], own["issued"][11:16]) for own in posted(hook) if own["type"] == "alert"]
    assert raised == [("Flood, Mill", "12:10"), ("Flood, Brook", "12:15")]
    stored = xr.load_dataset(sorted(site.output.glob("*.nc"))[2], group="alerts")
    assert stored["alert"].values.tolist() == ["Flood, Brook", "Flood, Dry creek", "Flood, Mill"]
    np.testing.assert_allclose(stored["members"][:, 0], [12.5, 0, 50], atol=0.01)
    sent = rainahead.verify_rules(site.config).attrs["messages"]
    assert raised[::-1] == [
        (own.rule, f"{own.issued:%H:%M}") for own in sent if (own.model, own.type) == ("persistence", "alert")
    ]


def test_a_polygon_among_the_places_needs_over(tmp_path):
    write_places(tmp_path)
    (site := Site(tmp_path)).config.write_text(WATCH.replace('over = "mean"', ""))
    with pytest.raises(rainahead.RainaheadError, match="Brook is an area, which needs over"):
        read_watch_file(site.config)


def test_the_forecast_file_holds_the_members_behind_a_chance(start):
    site, rounds = start(model="lagrangian", alert='window = "30min"')
    rain = drifting_rain(6, (32, 32), velocity=(0, 0.2), seed=1)
    for number, frame in enumerate(rain - rain[:, 4:5, 4:5] + 22):
        site.drop(number, frame.clip(0), shape=(32, 32))
    rounds.at(5)
    (path,) = site.output.glob("*.nc")
    grounds = xr.load_dataset(path, group="alerts").sel(alert="Old town")
    assert grounds.sizes["realization"] == 20 and np.ptp(grounds["members"].values) > 0
    share = float((grounds["members"] >= grounds["threshold"]).mean())
    (message,) = rounds.watcher.folder.messages()
    assert share == pytest.approx(float(grounds["probability"])) == message.probability
    assert "rain_probability" in read_forecast(path)
