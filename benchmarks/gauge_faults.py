"""Quality control of gauges: what it mends in Amsterdam beside pypwsqc, and its cost to cloudbursts."""

import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
import xarray as xr

import rainahead
from benchmarks.measure import arguments, print_table
from rainahead.data.geometry import KM_PER_DEGREE
from rainahead.inputs.gauge_faults import amounts_of, faults_of, with_gauges_cleaned
from rainahead.physics.gauge_faults import Fault

SCORED_FROM = pd.Timestamp("2017-05-01T01:00")  # the settings were chosen on the year before
WARM_UP = pd.Timedelta(days=28)
HEAVIEST = 100


def distances_km(some, others):
    north, east = (some[name].values[:, None] - others[name].values for name in ("latitude", "longitude"))
    return KM_PER_DEGREE * np.hypot(north, east * np.cos(np.radians(some["latitude"].values.mean())))


def pypwsqc_flags(gauges):
    """Its three filters, with their usual settings for 5-minute data: 1 faulty, -1 undecided."""
    from pypwsqc import flagging

    names = gauges["station"].values
    data = xr.Dataset(
        {"rainfall": (("id", "time"), amounts_of(gauges).T)}, {"id": names, "time": gauges["time"]}
    )
    metres = xr.DataArray(1000 * distances_km(gauges, gauges), {"id": names, "id_neighbor": names})
    data = flagging.fz_filter(data, nint=6, n_stat=5, distance_matrix=metres)
    data = flagging.hi_filter(data, hi_thres_a=0.4, hi_thres_b=10, nint=6, n_stat=5, distance_matrix=metres)
    flags = [data[name].transpose("time", "id").values for name in ("fz_flag", "hi_flag")]
    data["rainfall"] = data["rainfall"].where((data["fz_flag"] != 1) & (data["hi_flag"] != 1))
    data = flagging.so_filter(
        data, evaluation_period=8064, mmatch=200, gamma=0.15, n_stat=5, distance_matrix=metres
    )
    return np.array([*flags, data["so_flag"].values.T])


def amsterdam(data, month):
    first = pd.Timestamp(month) if month else SCORED_FROM
    gauges = rainahead.read(
        data / "networks/amsterdam-private-gauges.nc", step="5min", start=first - WARM_UP, end=month
    )
    # Its stamps mark the start of each hour: the gauges' median correlates 0.8 with it so, and else 0.55.
    reference = rainahead.read(data / "networks/amsterdam-reference.nc", stamps="start")
    started = time.process_time()
    versions = {"as read": gauges["rain"].values, "Rainahead": with_gauges_cleaned(gauges)["rain"].values}
    seconds = {"Rainahead": time.process_time() - started}
    if month and find_spec("pypwsqc"):
        started = time.process_time()
        flags = pypwsqc_flags(gauges)
        seconds["pypwsqc"] = time.process_time() - started
        versions["pypwsqc"] = np.where((flags == 1).any(axis=0), np.nan, versions["as read"])
        versions["pypwsqc, without the undecided"] = np.where(flags.any(axis=0), np.nan, versions["as read"])
    rows = []
    for name, rates in versions.items():
        hourly = pd.DataFrame(rates, gauges.indexes["time"]).resample("1h", closed="right", label="right")
        mm = hourly.sum(min_count=12)[first:] / 12
        truth = (
            reference["rain"]
            .to_pandas()
            .reindex(mm.index)
            .to_numpy()[:, distances_km(gauges, reference).argmin(axis=1)]
        )
        mm = mm.to_numpy(float)
        kept = ~np.isnan(mm + truth)
        if not rows:
            read, is_sound_and_heavy = kept, (truth >= 5) & (mm > truth / 2) & (mm < 2 * truth)
        rows.append(
            {
                "Gauges": name,
                "RMSE, mm": np.sqrt(np.mean((mm - truth)[kept] ** 2)),
                "Correlation": np.corrcoef(mm[kept], truth[kept])[0, 1],
                "Total over the reference's": mm[kept].sum() / truth[kept].sum(),
                "Hours kept, %": 100 * kept[read].mean(),
                "Wet hours kept, %": 100 * kept[read & (truth >= 0.1)].mean(),
                "Sound heavy hours kept, %": 100 * kept[is_sound_and_heavy].mean(),
                "CPU s": seconds.get(name, np.nan),
            }
        )
    last = gauges.indexes["time"][-1]
    print_table(rows, title=f"Amsterdam, {first:%Y-%m-%d} to {last:%Y-%m-%d}, {read.sum():,} hours")


def cloudbursts(data):
    records = {
        name: rainahead.read(data / f"stations/{name}.csv.gz") for name in ("lyngby", "las-cruces", "tucson")
    }
    records["rio"] = rainahead.read(data / "networks/rio-2005-2008.nc")
    records["gothenburg"] = rainahead.read(data / "sites/openmrg_municp_gauge_8d.nc", units="mm")
    rows = []
    for name, record in records.items():
        mm = np.nan_to_num(amounts_of(record)).astype(float)
        alone = [faults_of(record[["rain"]].isel(station=[number])) for number in range(mm.shape[1])]
        for evidence, faults in (("all", faults_of(record)), ("own rain only", np.hstack(alone))):
            is_delayed = faults == Fault.CONFIRMED
            is_removed = (faults != Fault.NONE) & ~is_delayed
            heaviest = np.argsort(-mm, axis=None)[:HEAVIEST]
            rows.append(
                {
                    "Record": name,
                    "Evidence": evidence,
                    "Rain, mm": mm.sum(),
                    "Heaviest step, mm": mm.max(),
                    "Rain removed, %": f"{100 * mm[is_removed].sum() / mm.sum():.3f}",
                    "Values removed": is_removed.sum(),
                    f"Of the {HEAVIEST} heaviest: removed": is_removed.flat[heaviest].sum(),
                    "delayed a step": is_delayed.flat[heaviest].sum(),
                }
            )
    print_table(rows, title="Real cloudbursts")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--month", help="score only this one, like 2017-09, and the slow pypwsqc beside it")
    given = parser.parse_args()
    amsterdam(given.data, given.month)
    if not given.month:
        cloudbursts(given.data)
