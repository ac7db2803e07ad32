"""Writing an ensemble of 20 members, 12 leads and 640 x 640 cells, beside pysteps' exporter and xarray."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rainahead
from benchmarks.measure import arguments, print_table, side_by_side

SIDE = 640


def export_by_pysteps(members, path, level):
    with contextlib.redirect_stdout(io.StringIO()):
        from pysteps import io as pysteps_io

    about = {"x1": 0, "x2": SIDE * 1000, "y1": -4e6, "y2": SIDE * 1000 - 4e6, "yorigin": "upper"}
    about |= {"unit": "mm/h", "cartesian_unit": "m"}
    about["projection"] = "+proj=stere +lon_0=25 +lat_0=90 +lat_ts=60 +x_0=0 +y_0=0 +ellps=WGS84"
    count, leads, *shape = members.shape
    issued = pd.Timestamp(members["forecast_reference_time"].values)
    exporter = pysteps_io.initialize_forecast_exporter_netcdf(
        str(path.parent), path.stem, issued, 5, leads, shape, about, n_ens_members=count, complevel=level
    )
    pysteps_io.export_forecast_dataset(members.values, exporter)
    pysteps_io.close_forecast_files(exporter)


def ensemble_of(record):
    """Extrapolations from 20 issue times stand in for members."""
    runs = [rainahead.forecast(record, "extrapolation", at=time) for time in record["time"].values[-20:]]
    members = np.stack([run["rain"].values for run in runs])
    last = runs[-1]
    dimensions = ("realization", *last["rain"].dims)
    return last.assign(rain_members=(dimensions, members, last["rain"].attrs)).drop_vars("rain")


def megabytes(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6


def main():
    parser = arguments(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    record = rainahead.read(given.data / "radar/train/finland-20160928.nc")
    record = record.isel(y=slice(400, 400 + SIDE), x=slice(60, 60 + SIDE))
    forecast = ensemble_of(record.load())
    members = forecast["rain_members"]
    ours = partial(rainahead.write, forecast)
    packed = {"rain_members": {"zlib": True, "complevel": 1, "chunksizes": (1, 1, SIDE, SIDE)}}
    writers = {
        "Rainahead, NetCDF": ("a.nc", ours),
        "Rainahead, pysteps' layout": ("b.nc", partial(ours, layout="pysteps")),
        "Rainahead, Zarr": ("c.zarr", ours),
        "Rainahead, GeoTIFF": ("d.tif", ours),
        "pysteps' exporter, level 1": ("e.nc", partial(export_by_pysteps, members, level=1)),
        "xarray, level 1": ("f.nc", partial(forecast.to_netcdf, encoding=packed)),
    }
    with tempfile.TemporaryDirectory() as folder:
        calls = {name: partial(call, Path(folder, file)) for name, (file, call) in writers.items()}
        seconds = side_by_side(calls, repeats=given.repeats)
        sizes = {name: megabytes(Path(folder, file)) for name, (file, _) in writers.items()}
    peer = seconds["pysteps' exporter, level 1"]
    print_table(
        [
            {"Writer": name, "Seconds": taken, "Times faster than pysteps": peer / taken, "MB": sizes[name]}
            for name, taken in seconds.items()
        ]
    )


if __name__ == "__main__":
    main()
