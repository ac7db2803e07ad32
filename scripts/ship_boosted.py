"""Train the shipped boosted model.

python -m scripts.ship_boosted --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import rainahead
from rainahead.data.footprint import Extent, Footprint, footprints_of
from rainahead.data.observations import make_observations, step_of
from rainahead.models.manifest import Provenance
from rainahead.models.resolve import SHIPPED
from rainahead.models.station.boosted import IN_NETWORK, Boosted, BoostedSettings
from scripts.virtual_gauges import ARCHIVES, as_gauges, sites_of, some_network

POSITIONS = {
    "tucson": {"latitude": 32.23, "longitude": -110.95, "height": 750},
    "wuhan": {"latitude": 30.5156, "longitude": 114.4910, "height": 72},
    "lyngby": {"latitude": 55.7906, "longitude": 12.5251, "height": 50},
    "las-cruces": {"latitude": 8.7854, "longitude": -82.9589},
}
# No model is fitted on what follows these dates, so that the benchmarks can score the very one that ships.
TEST_FROM = {
    "tucson": "2018-04-08",
    "wuhan": "2022-04-08",
    "lyngby": "2017-12-03",
    "las-cruces": "2023-07-17",
    "amsterdam": "2017-06-01",
}
DEMO = ("tucson", "2017-07-01", "2017-09-01")
RECIPE = {"targets": "total", "lead": "3h", "portable": True}
ALONE = RECIPE | {"neighbours": False, "outages": 0.6, "most_cases": 70_000, "steps": 200}
IN_NETWORKS = RECIPE | {"outages": 0.2, "most_cases": 130_000, "steps": 300}
# Per source of gauges, how many pairs of gauges alone are drawn from it, and how many networks.
DRAWS = {
    "catalonia": (12, 14),
    "slovenia": (12, 12),
    "singapore": (10, 10),
    "singapore-city": (10, 6),
    "amsterdam": (1, 2),
}
# Showers that pass faster or slower make further climates for the gauges alone.
PACES = (0.4, 0.7, 1, 1, 1.5, 2.2)


def read_station(data, name):
    return rainahead.clean(data / "stations" / f"{name}.csv.gz", station=name, **POSITIONS[name])


def before_test(record):
    return record.isel(time=record["time"] < pd.Timestamp(TEST_FROM[record["station"].item()]))


def read_sites(data):
    """By source, the gauges and radar cells that networks are drawn from."""
    amsterdam = rainahead.clean(data / "networks" / "amsterdam-private-gauges.nc", end=TEST_FROM["amsterdam"])
    amsterdam = amsterdam.sel(time=slice(None, pd.Timestamp(TEST_FROM["amsterdam"])))
    is_sound = amsterdam["rain"].notnull().mean("time") > 0.5
    return {name: sites_of(data, name) for name in ARCHIVES} | {"amsterdam": amsterdam.isel(station=is_sound)}


def drawn(sites, *, alone):
    """Records of a few gauges or of networks, each at a step of its own."""
    random, records = np.random.default_rng(int(alone)), []
    for name, own in sites.items():
        for _ in range(DRAWS[name][not alone]):
            few = own.isel(station=random.choice(own.sizes["station"], 2, replace=False))
            chosen = few if alone else some_network(own, random)
            step = max(pd.Timedelta(minutes=random.choice([10, 15])), step_of(own))
            pace = random.choice(PACES) if alone else 1
            is_radar = name in ARCHIVES
            records.append(as_gauges(chosen, step, random, pace=pace) if is_radar else at_step(chosen, step))
    return records


def at_step(gauges, step):
    rain = gauges["rain"].to_pandas().resample(step, closed="right", label="right")
    count = step // step_of(gauges)
    means = rain.sum(min_count=count) / count
    layout = gauges.drop_dims("time").assign_coords(time=means.index)
    return make_observations(layout.assign(rain=(("time", "station"), means.to_numpy())), step=step)


def fit_alone(records, sites, **changes):
    """The trees for a station with no neighbours, on these real stations and on gauges from the sites."""
    kept = []
    for record in map(before_test, records):
        times = record.indexes["time"]
        is_demo = (record["station"].item() == DEMO[0]) & (times >= DEMO[1]) & (times <= DEMO[2])
        kept.append(record.isel(time=~is_demo).drop_vars("rain_peak", errors="ignore"))
    settings = BoostedSettings.parse(**ALONE | changes)
    model = Boosted.fit([*kept, *drawn(sites, alone=True)], [], settings)
    model.needs = model.needs.model_copy(update={"lead": min(pd.Timedelta("2h"), settings.lead)})
    model.provenance = Provenance(
        settings=settings.model_dump(mode="json"),
        fitted_on=(*footprints_of(kept), *map(footprint, sites.values())),
    )
    return model


def with_networks(model, sites):
    """Networks hold far more cases than the four stations, so their trees learn apart."""
    networks = Boosted.fit(drawn(sites, alone=False), [], BoostedSettings.parse(**IN_NETWORKS))
    model.exceedances["total"][IN_NETWORK] = networks.exceedances["total"][IN_NETWORK]
    model.needs = model.needs.model_copy(update={"neighbours": networks.needs.neighbours})
    return model


def footprint(sites):
    """One box and one span for all the sites of a source."""
    east, north, times = sites["longitude"].values, sites["latitude"].values, sites.indexes["time"]
    box = (east.min() - 0.01, north.min() - 0.01, east.max() + 0.01, north.max() + 0.01)
    return Footprint(place=Extent(degrees=box), blocks=((times[0], times[-1]),))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--output", type=Path, default=SHIPPED / "boosted")
    given = parser.parse_args()
    sites = read_sites(given.data)
    alone = fit_alone([read_station(given.data, name) for name in POSITIONS], sites)
    with_networks(alone, sites).save(given.output)
