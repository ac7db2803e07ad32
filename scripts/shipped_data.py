"""The records that the shipped lagrangian weights learn from, and those held out for their choices."""

import numpy as np
import pandas as pd

import rainahead
from rainahead.data.observations import make_observations, step_of

DEMO_STARTS = pd.Timestamp("2018-05-16T12:00")

# Per event: what is held out, and the coarser copies made of it, as (frames, cells, averaged in time).
_FINE = [(2, 1, True), (2, 1, False), (3, 2, False), (6, 4, True)]
RADAR = {
    "germany-20180510": ({"time": slice(1296, 1440)}, _FINE),
    "switzerland-20150515": ({}, _FINE),
    "switzerland-20170131": (None, _FINE),
    "finland-20160928": ({"y": slice(0, 350)}, _FINE),
    "netherlands-20100826": (None, _FINE),
    "europe-20180824": ({"y": slice(1050, 1400), "x": slice(350, 700)}, [(1, 2, False), (2, 4, True)]),
    "usa-20190610": ({"y": slice(1050, 1400), "x": slice(1050, 1750)}, [(2, 1, True), (3, 2, False)]),
    "brazil-imerg-202311": ({"time": slice(-96, None)}, []),
}
# West, south, east and north of the events that have no projection, by their month.
REGIONS = {
    "2018-05": (5.5, 47.0, 15.5, 55.5),
    "2010-08": (0.0, 49.0, 11.0, 56.0),
    "2018-08": (-40.0, 31.0, 58.0, 74.0),
}
HOURLY = {
    "france": "era5-france",
    "telangana": "era5-telangana",
    "india": "era5land-india-2021-2023.nc",
    "iowa": "stage4-iowa.nc",
}


def radar_event(data, name):
    record = rainahead.read(data / "radar" / "train" / f"{name}.nc")[["rain"]].load()
    if name.startswith("germany"):
        record = record.sel(time=slice(None, DEMO_STARTS - step_of(record)))
    return record


def hourly_set(data, name):
    return rainahead.read(data / "hourly" / HOURLY[name])[["rain"]].load()


def hold_out(record, where):
    """The record without a period or a box, and that piece. None holds out nothing, {} everything."""
    if not where:
        return ([record], []) if where is None else ([], [record])
    if "time" in where:
        return [record.drop_sel(time=record["time"][where["time"]])], [record.isel(where)]
    rest = record.copy(deep=True)
    rest["rain"][where] = np.nan
    return [rest], [record.isel(where)]


def coarser(record, frames, cells, is_averaged):
    """As a slower, coarser product would show it: snapshots, or the means over each step."""
    step, times = step_of(record), record["time"].values
    rows, columns = (record.sizes[axis] // cells * cells for axis in "yx")
    rain = record["rain"].values[:, :rows, :columns]
    rain = (
        sum(rain[:, row::cells, column::cells] for row in range(cells) for column in range(cells)) / cells**2
    )
    numbers = (times - times[0]) // step.to_timedelta64() + 1
    ends = np.flatnonzero(numbers % frames == 0)
    ends = ends[(ends >= frames - 1) & (numbers[ends] - numbers[ends - frames + 1] == frames - 1)]
    rain = sum(rain[ends - back] for back in range(frames)) / frames if is_averaged else rain[ends]
    layout = record.isel(time=ends, y=slice(cells // 2, rows, cells), x=slice(cells // 2, columns, cells))
    return make_observations(layout.copy(data={"rain": rain}), step=frames * step)


def with_copies(records, copies):
    made = [
        coarser(record, *copy) for record in records for copy in copies if record.sizes["time"] >= 4 * copy[0]
    ]
    return [*records, *made]


def radar_parts(events):
    """Training and validation records, from `radar_event`s by name."""
    train, validation = [], []
    for name, record in events.items():
        where, copies = RADAR[name]
        kept, held = hold_out(record, where)
        train += with_copies(kept, copies)
        validation += with_copies(held, copies[:1])
    return train, validation


def hourly_parts(data, without):
    """The hourly sets and hourly means of radar and satellite; the last tenth of each is held out."""
    records = [hourly_set(data, name) for name in HOURLY if name not in without]
    germany = radar_event(data, "germany-20180510")
    records += [coarser(germany, 12, cells, True) for cells in (1, 2, 4)]
    records += [coarser(radar_event(data, "brazil-imerg-202311"), 2, cells, True) for cells in (1, 2)]
    parts = [hold_out(record, {"time": slice(round(0.9 * record.sizes["time"]), None)}) for record in records]
    return [kept for (kept,), _ in parts], [held for _, (held,) in parts]
