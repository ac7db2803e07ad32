"""Seeded damage to headers and names. RAINAHEAD_FUZZ_CASES makes the run longer."""

import os
import random
import warnings
from contextlib import suppress

import h5py
import numpy as np
import pytest
from provider_files import cf_dataset, era5, showers, write_knmi, write_odim

import rainahead
from rainahead import RainaheadError
from rainahead.formats.stamps import check_time_pattern, families, time_in_name

CASES = int(os.environ.get("RAINAHEAD_FUZZ_CASES", "40"))
RAIN = showers(3)
NUMBERS = [0, -1, 2, 1e-300, 1e300, 2**62, np.nan, np.inf, [1, 2], [0.0], [3, 2, 1]]
TEXTS = ["", "x", "km", "mm", "dBZ", "degrees_east", "time", "precip", "0min", "300000D", "+proj=longlat"]
TEXTS += [
    "+proj=",
    "EPSG:4978",
    "99999999",
    "00000101",
    "days since 1-1-1",
    "ACRR",
    "rotated_latitude_longitude",
]
CF_KEYS = ["units", "scale_factor", "add_offset", "_FillValue", "valid_range", "valid_min", "bounds", "axis"]
CF_KEYS += ["calendar", "grid_mapping", "grid_mapping_name", "standard_name", "coordinates", "_Unsigned"]
CF_KEYS += ["step", "interval", "proj_string", "crs_wkt", "false_easting", "notes", "long_name"]


def read_or_refuse(source, **options):
    with suppress(RainaheadError), warnings.catch_warnings(action="ignore"):
        rain = rainahead.read(source, **options).get("rain", np.zeros(1))
        assert not ((rain < 0) | np.isinf(rain)).any()
        rainahead.inspect(source, **options)


@pytest.mark.parametrize("write", [write_odim, write_knmi])
def test_radar_headers(tmp_path, write):
    for seed in range(CASES):
        chance = random.Random(seed)
        path = write(tmp_path / f"{seed}.h5", (RAIN[0] * 4).astype(np.uint16))
        with h5py.File(path, "r+") as root:
            names = []
            root.visit(names.append)
            for _ in range(chance.randint(1, 3)):
                attrs = root[chance.choice(names)].attrs
                key = chance.choice([*attrs, *attrs, "gain", "nodata", "quantity"])
                attrs[key] = chance.choice(NUMBERS + TEXTS)
                if chance.random() < 0.2:
                    del attrs[key]
            if chance.random() < 0.2:
                del root[name := chance.choice(names)]
                root[name] = np.ones((2,) * chance.randint(0, 3))
        read_or_refuse(path, bbox=chance.choice([None, (0, 40, 20, 60)]))
        path.unlink()


@pytest.mark.parametrize("make", [cf_dataset, era5])
def test_cf_headers(make):
    for seed in range(CASES):
        chance = random.Random(seed)
        dataset = make(RAIN.copy())
        time, *axes = dataset[next(iter(dataset))].dims
        counts = (
            [chance.choice([0, 1, 5, 5.5, 60, -7, 1e9, np.nan]) for _ in RAIN] if seed % 2 else [0, 5, 10]
        )
        dataset[time] = (time, counts, {"units": "minutes since 2021-06-01"})
        if seed % 3 == 0:
            metres = {axis: 1000.0 * np.arange(dataset.sizes[axis]) for axis in axes}
            dataset = dataset.assign_coords(metres).rename(dict(zip(axes, "yx", strict=True))).assign(crs=0)
        for _ in range(chance.randint(0, 4)):
            attrs = chance.choice([dataset, *dataset.variables.values()]).attrs
            attrs[chance.choice(CF_KEYS)] = chance.choice(NUMBERS + TEXTS)
        dataset = dataset.isel(
            {chance.choice(list(dataset.dims)): chance.choice([slice(None), 0, [0], [], [0, 0]])}
        )
        options = [
            {},
            {"stamps": "start"},
            {"end": "2021-06-01T00:04"},
            {"running_totals": True},
            {"interval": "9h"},
        ]
        read_or_refuse(dataset, **chance.choice(options))


def test_names_and_patterns():
    pieces = [
        "2021",
        "02",
        "30",
        "24",
        "60",
        "0",
        "-",
        "T",
        "S",
        "%Y",
        "%j",
        "%m%d",
        "%H",
        "%",
        "*",
        "\\",
        "(",
        "٣",
        "/",
    ]
    for seed in range(CASES * 20):
        chance = random.Random(seed)
        *names, pattern = ("".join(chance.choices(pieces, k=chance.randint(1, 8))) for _ in range(4))
        try:
            check_time_pattern(pattern)
        except ValueError:
            pattern = None
        stamped, others = families(names, pattern)
        assert sorted([path for family in stamped for _, path in family] + others) == sorted(names)
        with suppress(RainaheadError):
            time_in_name(names[0], pattern)
