"""The records that the shipped lagrangian weights learn from, and those held out for their choices."""

import numpy as np
import pandas as pd

import rainahead
from rainahead.data.observations import make_observations, step_of
from rainahead.inputs.cleaning import cleaned

DEMO_STARTS = pd.Timestamp("2018-05-16T12:00")

# Coarser copies are given as (frames, cells, averaged in time).
_COARSER = [(3, 2, False), (6, 4, True)]
# Per event: what is held out, and its copies.
EVENTS = {
    "germany-20180510": ({"time": slice(1296, 1440)}, [(2, 1, True), *_COARSER]),
    "switzerland-20150515": ({}, []),
    "switzerland-20170131": (None, _COARSER[:1]),
    "finland-20160928": ({"y": slice(0, 350)}, _COARSER[:1]),
    "netherlands-20100826": (None, _COARSER[:1]),
    "europe-20180824": (None, [(2, 4, True)]),
    "usa-20190610": (None, [(3, 2, False)]),
    "brazil-imerg-202311": ({"time": slice(-96, None)}, []),
}
# Per archive: the first and last of the days that are held out, and its copies.
_SINGAPORE_DAYS = [("2021-09-06", "2021-09-09"), ("2021-11-20", "2021-11-23")]
ARCHIVES = {
    "catalonia": (
        [("2026-03-28", "2026-03-29"), ("2026-05-16", "2026-05-18"), ("2026-07-11", "2026-07-12")],
        [(2, 2, False), (5, 4, True)],
    ),
    "singapore": (_SINGAPORE_DAYS, [(2, 3, True)]),
    "singapore-city": (_SINGAPORE_DAYS, [(1, 2, False)]),
    "slovenia": ([("2026-08-06", "2026-08-08")], [(2, 2, True)]),
    "netherlands-winter": ([("2021-02-04", "2021-02-04")], []),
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
# Per archive, the cells along a side that its hourly means are also pooled over.
HOURLY_MEANS = {"catalonia": (2, 4), "singapore": (2, 4), "slovenia": (2, 4)}


def radar_event(data, name):
    record = cleaned(rainahead.read(data / "radar" / "train" / f"{name}.nc")[["rain"]]).load()
    if name.startswith("germany"):
        record = record.sel(time=slice(None, DEMO_STARTS - step_of(record)))
    return record


def archive(data, name):
    """It stays on disk."""
    return cleaned(rainahead.read(data / "radar" / "archives" / "train" / name)[["rain"]])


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


def on_days(record, spans):
    days = record["time"].values.astype("datetime64[D]")
    inside = [(days >= np.datetime64(first)) & (days <= np.datetime64(last)) for first, last in spans]
    return {"time": np.any(inside, axis=0)}


def coarser(record, frames, cells, is_averaged):
    """As a slower, coarser product would show it: snapshots, or the means over each step.

    A mean may lack a fifth of its frames.
    """
    step, times = step_of(record), record["time"].values
    rows, columns = (record.sizes[axis] // cells * cells for axis in "yx")
    numbers = (times - times[0]) // step.to_timedelta64() + 1
    ends = np.flatnonzero(numbers % frames == 0)
    starts = np.searchsorted(numbers, numbers[ends] - frames + 1) if is_averaged else ends
    is_whole = ends - starts + 1 >= 0.8 * frames * is_averaged
    starts, ends = starts[is_whole], ends[is_whole]
    rain = np.empty((len(ends), rows // cells, columns // cells), np.float32)
    for made, start, end in zip(rain, starts, ends, strict=True):
        mean = record["rain"].variable[start : end + 1].values.mean(axis=0)[:rows, :columns]
        made[:] = sum(mean[row::cells, column::cells] for row, column in np.ndindex(cells, cells)) / cells**2
    layout = record.drop_vars("rain").isel(
        time=ends, y=slice(cells // 2, rows, cells), x=slice(cells // 2, columns, cells)
    )
    return make_observations(layout.assign(rain=(("time", "y", "x"), rain)), step=frames * step)


def with_copies(records, copies):
    made = [
        coarser(record, *copy) for record in records for copy in copies if record.sizes["time"] >= 4 * copy[0]
    ]
    return [*records, *made]


def radar_parts(data, name):
    """The training and validation records of one event or archive."""
    if name in EVENTS:
        record, (where, copies) = radar_event(data, name), EVENTS[name]
    else:
        record, (days, copies) = archive(data, name), ARCHIVES[name]
        where = on_days(record, days)
    kept, held = hold_out(record, where)
    return with_copies(kept, copies), held


def hourly_parts(data, name):
    """The same for an hourly set, or for the hourly means of an event or archive."""
    if name in HOURLY_MEANS:
        record = archive(data, name)
        means = coarser(record, pd.Timedelta("1h") // step_of(record), 1, True)
        records = [coarser(means, 1, cells, False) for cells in HOURLY_MEANS[name]]
        parts = [hold_out(record, on_days(record, ARCHIVES[name][0])) for record in records]
    else:
        if name in HOURLY:
            records = [hourly_set(data, name)]
        else:
            event = radar_event(data, name)
            records = [coarser(event, pd.Timedelta("1h") // step_of(event), cells, True) for cells in (1, 2)]
        parts = [hold_out(one, {"time": slice(round(0.9 * one.sizes["time"]), None)}) for one in records]
    return [kept for (kept,), _ in parts], [held for _, (held,) in parts]


RADAR_SOURCES = (*EVENTS, *ARCHIVES)
HOURLY_SOURCES = (*HOURLY, *HOURLY_MEANS, "germany-20180510", "brazil-imerg-202311")


def joined(parts):
    """Training and validation records, from pairs of them."""
    return tuple([record for records in side for record in records] for side in zip(*parts, strict=True))
