"""Polar radar files, written as their standards describe them."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

SITE = (5.0, 50.0, 100.0)
NO_ECHO = -np.inf
# Gain and offset.
_PACKING = {"RHOHV": (1 / 250, 0.0), "QIND": (1 / 250, 0.0), "VRADH": (0.5, -64.0)}


def write_odim(path, sweeps, *, time="2024-06-01T12:00", site=SITE, bin_m=1000.0, name="xxabc", how=None):
    """`sweeps` maps elevations to DBZH by (ray, bin), or to several quantities. Each takes 20 s."""
    start = pd.Timestamp(time)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as root:
        root.attrs["Conventions"] = np.bytes_("ODIM_H5/V2_2")
        kind = "PVOL" if len(sweeps) > 1 else "SCAN"
        _group(root, "what", object=kind, version="H5rad 2.2", source=f"NOD:{name}", **_clock("", start))
        _group(root, "where", **dict(zip(("lon", "lat", "height"), site, strict=True)))
        _group(root, "how", **(how or {}))
        for number, (elevation, fields) in enumerate(sweeps.items()):
            fields = fields if isinstance(fields, dict) else {"DBZH": fields}
            rays, bins = next(iter(fields.values())).shape
            begin, end = (start + pd.Timedelta(seconds=20 * (number + n)) for n in (0, 1))
            sweep = root.create_group(f"dataset{number + 1}")
            _group(sweep, "what", product="SCAN", **_clock("start", begin), **_clock("end", end))
            _group(
                sweep, "where", elangle=elevation, nrays=rays, nbins=bins, rscale=bin_m, rstart=0.0, a1gate=0
            )
            for count, (quantity, values) in enumerate(fields.items(), 1):
                gain, offset = _PACKING.get(quantity, (0.5, -32.0))
                codes = np.nan_to_num(np.round((values - offset) / gain), nan=255, neginf=0)
                data = sweep.create_group(f"data{count}")
                data.create_dataset("data", data=codes.astype(np.uint8), compression="gzip")
                _group(data, "what", quantity=quantity, gain=gain, offset=offset, nodata=255.0, undetect=0.0)
    return path


def _clock(prefix, time):
    return {f"{prefix}date": f"{time:%Y%m%d}", f"{prefix}time": f"{time:%H%M%S}"}


def _group(parent, name, /, **attrs):
    group = parent.create_group(name)
    for key, value in attrs.items():
        group.attrs[key] = np.bytes_(value) if isinstance(value, str) else value
