"""Every verb, cold through the command and warm in Python, on a small input and one ten times its size."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table, side_by_side
from tests.stand_ins import Bucket

SIDES = {"small": 190, "large": 600}
WATCH = '[[source]]\nfiles = "{files}"\n[forecast]\noutput = "{output}"\n'


def make_inputs(data, folder):
    """Per size: 40 frames of Swiss radar, and 4 months or 3.4 years of Lyngby's station."""
    radar = rainahead.read(data / "radar" / "train" / "switzerland-20150515.nc").load()
    radar["time"] = radar["time"] + pd.Timedelta(days=4000)  # a time that no shipped model was fitted on
    station = rainahead.read(data / "stations" / "lyngby.csv.gz")
    station["time"] = station["time"] + pd.Timedelta(days=4000)
    inputs = {}
    for size, side in SIDES.items():
        middle = {
            axis: slice((radar.sizes[axis] - side) // 2, (radar.sizes[axis] + side) // 2) for axis in "yx"
        }
        inputs[size] = {"radar": folder / f"{size}.nc", "station": folder / f"{size}.csv"}
        rainahead.prepare(radar.isel(middle), inputs[size]["radar"])
        rainahead.prepare(station.isel(time=slice(side**2 // 2)), inputs[size]["station"])
    return inputs


def jobs(radar, station):
    """Per label: the verb, its input, the suffix of its output if it has one, and its options."""
    yield "inspect, radar", "inspect", radar, None, {}
    yield "inspect, station", "inspect", station, None, {}
    yield "prepare, radar", "prepare", radar, ".zarr", {}
    yield "forecast, extrapolation", "forecast", radar, ".nc", {"model": "extrapolation"}
    yield "forecast, lagrangian", "forecast", radar, ".nc", {}
    yield "forecast, 20 members", "forecast", radar, ".nc", {"members": 20}
    yield "forecast, totals", "forecast", radar, ".nc", {"variables": "total", "thresholds": 5}
    yield "forecast, picture", "forecast", radar, ".png", {}
    yield "forecast, station", "forecast", station, ".csv", {}
    yield "verify, radar, 4 cases", "verify", radar, "", {"cases": 4}
    yield "verify, station", "verify", station, "", {}
    yield "train, lagrangian, 20 steps", "train", radar, "", {"steps": 20, "lead": "5min"}
    yield "train, boosted", "train", station, "", {}
    yield "explore, radar", "explore", radar, "", {}
    yield "explore, station", "explore", station, "", {}


def cold(*command):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


def warm(call, *, is_new):
    """The first call of its kind loads libraries, and is not counted."""
    return side_by_side({"": call}, repeats=1, warm_up=is_new)[""]


def time_job(verb, source, suffix, options, folder, *, is_new):
    def output():
        return {} if suffix is None else {"output": Path(tempfile.mkdtemp(dir=folder)) / f"out{suffix}"}

    flags = [part for name, value in (options | output()).items() for part in (f"--{name}", value)]
    return (
        cold("-m", "rainahead", verb, source, *flags),
        warm(lambda: getattr(rainahead, verb)(source, **options, **output()), is_new=is_new),
    )


@contextmanager
def stand_in_for_mrms(data):
    """An hour of one real frame, restamped, in a bucket on loopback. Yields the options that fetch it."""
    frame = gzip.compress(next(data.glob("formats/radar/mrms/*.grib2")).read_bytes())
    stamps = pd.date_range("2024-05-01", periods=30, freq="2min")
    with Bucket() as bucket:
        for stamp in stamps:
            name = f"MRMS_PrecipRate_00.00_{stamp:%Y%m%d-%H%M%S}.grib2.gz"
            bucket.files[f"/CONUS/PrecipRate_00.00/{stamp:%Y%m%d}/{name}"] = frame
        os.environ["RAINAHEAD_MRMS_URL"] = bucket.url
        yield {"start": stamps[0].isoformat(), "end": stamps[-1].isoformat()}


def time_the_rest(data, folder, radar):
    def fresh():
        return Path(tempfile.mkdtemp(dir=folder))

    def watch_file():
        path = fresh() / "watch.toml"
        path.write_text(WATCH.format(files=radar.as_posix(), output="out"))
        return path

    made = rainahead.forecast(radar)
    yield "import rainahead", cold("-c", "import rainahead"), None
    yield "--help", cold("-m", "rainahead", "--help"), None
    yield "read and load, large radar", None, warm(lambda: rainahead.read(radar).load(), is_new=False)
    rainahead.load("lagrangian-radar").save(saved := fresh())
    yield "load a model", None, warm(lambda: rainahead.load(saved), is_new=False)
    yield "write, large forecast", None, warm(lambda: rainahead.write(made, fresh() / "f.nc"), is_new=False)
    once = warm(lambda: rainahead.watch(watch_file(), once=True), is_new=True)
    yield "watch --once, large radar", cold("-m", "rainahead", "watch", watch_file(), "--once"), once
    yield (
        "demo",
        cold("-m", "rainahead", "demo", "-o", fresh()),
        warm(lambda: rainahead.demo(fresh()), is_new=False),
    )
    if shutil.which("rnx2rtkp"):
        day, products = next(data.glob("ppp/*.crx.gz")), data / "ppp"
        command = cold("-m", "rainahead", "ppp", day, "--products", products, "-o", fresh() / "delays.csv")
        yield "ppp, one day", command, warm(lambda: rainahead.ppp(day, products=products), is_new=False)
    with stand_in_for_mrms(data) as period:
        timed = time_job("fetch", "mrms", "", period, folder, is_new=True)
    yield "fetch, 30 MRMS frames on loopback", *timed
    yield "Python with xarray alone", cold("-c", "import xarray"), None
    yield "Python with xarray and torch alone", cold("-c", "import xarray, torch"), None


def main():
    parser = arguments(__doc__)
    parser.add_argument(
        "--only", default="", help="a part of the labels to time, like forecast; rest for the others"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs, rows = make_inputs(options.data, Path(folder)), {}
        for size, sources in inputs.items():
            for label, *job in jobs(**sources):
                if options.only in label:
                    command, call = time_job(*job, folder, is_new=size == "small")
                    rows.setdefault(label, {"Job": label}).update(
                        {f"Command, {size}": command, f"Call, {size}": call}
                    )
        for row in rows.values():
            row["Growth of the call"] = row["Call, large"] / row["Call, small"]
        if rows:
            print_table(list(rows.values()), title="Seconds. The large input is ten times the small one")
        if options.only in "rest":
            rest = time_the_rest(options.data, folder, inputs["large"]["radar"])
            print_table(
                pd.DataFrame(rest, columns=["Job", "Command", "Call"]).astype(
                    {"Command": float, "Call": float}
                ),
                title="Seconds",
            )


if __name__ == "__main__":
    main()
