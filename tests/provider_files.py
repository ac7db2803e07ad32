"""Small files in the layouts of the providers, made from known values."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

LAEA = "+proj=laea +lat_0=55 +lon_0=10 +x_0=1950000 +y_0=-2100000 +units=m +ellps=WGS84"


def showers(frames=4, shape=(5, 6), seed=0):
    """mm/h in steps of 0.25, about half of it dry."""
    random = np.random.default_rng(seed)
    return (random.integers(-40, 40, (frames, *shape)).clip(0) / 4).astype(np.float32)


def cf_dataset(values, *, name="precip", units="mm/h", start="2021-06-01", step="5min", spacing=0.25):
    frames, rows, columns = np.shape(values)
    coords = {
        "time": pd.date_range(start, periods=frames, freq=step),
        "lat": ("lat", 50 - spacing * np.arange(rows), {"units": "degrees_north"}),
        "lon": ("lon", 8 + spacing * np.arange(columns), {"units": "degrees_east"}),
    }
    return xr.Dataset({name: (("time", "lat", "lon"), values, {"units": units} if units else {})}, coords)


def era5(hourly_mm, *, start="2021-06-01T01:00", spacing=0.25, running=False):
    dataset = cf_dataset(hourly_mm / 1000, name="tp", units="m", start=start, step="1h", spacing=spacing)
    if running:
        days = (dataset.indexes["time"] - pd.Timedelta(hours=1)).floor("D")
        for day in days.unique():
            dataset["tp"].values[days == day] = dataset["tp"].values[days == day].cumsum(axis=0)
    return dataset.rename(time="valid_time", lat="latitude", lon="longitude")


def saved(dataset, path, **how):
    dataset.to_netcdf(path, engine="netcdf4", **how)
    return path


def write_odim(
    path, stored, *, time="2021-06-01T12:00", quantity="RATE", minutes=15, level="data", storage=None, **what
):
    """A composite of 2 km cells whose north-west corner is 55 N, 10 E."""
    import pyproj

    end = pd.Timestamp(time)
    rows, columns = stored.shape
    to_degrees = pyproj.Proj(LAEA)
    with h5py.File(path, "w") as root:
        _set(root, "what", object=what.pop("object", "COMP"), date=f"{end:%Y%m%d}", time=f"{end:%H%M%S}")
        where = {"projdef": LAEA, "xscale": 2000.0, "yscale": 2000.0, "xsize": columns, "ysize": rows}
        corners = {"LL": (0, -rows), "UR": (columns, 0)}
        for corner, (east, north) in corners.items():
            position = to_degrees(1950000 + 2000 * east, -2100000 + 2000 * north, inverse=True)
            where |= dict(zip((f"{corner}_lon", f"{corner}_lat"), position, strict=True))
        _set(root, "where", **where)
        root.create_dataset("dataset1/data1/data", data=stored, **({"compression": "gzip"} | (storage or {})))
        root["dataset1/data1/quality1/data"] = np.ones_like(stored)
        for edge, instant in (("start", end - pd.Timedelta(minutes=minutes)), ("end", end)):
            _set(
                root,
                "dataset1/what",
                **{f"{edge}date": f"{instant:%Y%m%d}", f"{edge}time": f"{instant:%H%M%S}"},
            )
        _set(root, "dataset1/data1/what" if level == "data" else "dataset1/what", quantity=quantity, **what)
    return path


def write_knmi(path, stored, *, parameter="ACCUMULATED_PRECIPITATION_[MM]", formula="GEO=0.01*PV+0.0"):
    with h5py.File(path, "w") as root:
        root["image1/image_data"] = stored
        _set(root, "image1", image_geo_parameter=parameter)
        _set(root, "image1/calibration", calibration_formulas=formula, calibration_missing_data=[65535])
        start, end = "26-AUG-2010;02:55:00.000", "26-AUG-2010;03:00:00.000"
        _set(root, "overview", product_datetime_start=start, product_datetime_end=end)
        sizes = {"geo_pixel_size_x": [1.0], "geo_pixel_size_y": [-1.0]}
        _set(root, "geographic", geo_column_offset=[370.0], geo_row_offset=[4077.0], **sizes)
        text = "+proj=stere +lat_0=90 +lon_0=0.0 +lat_ts=60.0 +a=6378.137 +b=6356.752 +x_0=0 +y_0=0"
        _set(root, "geographic/map_projection", projection_proj4_params=text)
    return path


def write_fmi_pgm(path, stored):
    header = (
        "P5\n# type stereographic\n# centrallongitude 25\n# centrallatitude 90\n# truelatitude 60\n"
        "# bottomleft 24.0 60.0\n# topright 24.054 60.018\n# metersperpixel_x 1000\n# metersperpixel_y 1000\n"
        f"{stored.shape[1]} {stored.shape[0]}\n255\n"
    )
    path.write_bytes(gzip.compress(header.encode() + stored.tobytes()))


def write_geotiff(path, stored, *, crs="EPSG:2154", corner=(807000, 6484000), cell=1000, **profile):
    rasterio = pytest.importorskip("rasterio")
    rows, columns = stored.shape
    transform = rasterio.Affine(cell, 0, corner[0], 0, -cell, corner[1])
    layout = {"width": columns, "height": rows, "count": 1, "dtype": stored.dtype, "transform": transform}
    with rasterio.open(path, "w", driver="GTiff", crs=crs, **layout, **profile) as image:
        image.write(stored, 1)
    return path


def grib_message(values, *, edition=1, west=230.0, **keys):
    codes = pytest.importorskip("eccodes")
    rows, columns = values.shape
    message = codes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
    grid = {
        "Ni": columns,
        "Nj": rows,
        "latitudeOfFirstGridPointInDegrees": 50.0,
        "latitudeOfLastGridPointInDegrees": 50.0 - (rows - 1) / 4,
        "longitudeOfFirstGridPointInDegrees": west,
        "longitudeOfLastGridPointInDegrees": west + (columns - 1) / 4,
        "iDirectionIncrementInDegrees": 0.25,
        "jDirectionIncrementInDegrees": 0.25,
    }
    holes = {"bitmapPresent": 1} if np.isnan(values).any() else {}
    for key, value in ({"dataDate": 20210601, "dataTime": 0} | grid | keys | holes).items():
        codes.codes_set(message, key, value)
    codes.codes_set_values(message, np.nan_to_num(values.astype(float), nan=9999).ravel())
    data = codes.codes_get_message(message)
    codes.codes_release(message)
    return data


def mrms_message(values, *, category=6, number=1, **keys):
    product = {"discipline": 209, "parameterCategory": category, "parameterNumber": number}
    return grib_message(values, edition=2, **product, **keys)


def _set(root, group, **attrs):
    for name, value in attrs.items():
        root.require_group(group).attrs[name] = np.bytes_(value) if isinstance(value, str) else value


def model_total(millimetres, start, end, *, run="2021-06-01T00", **keys):
    """A GRIB 2 total between two hours of a run."""
    issued = pd.Timestamp(run)
    product = {"productDefinitionTemplateNumber": 11 if "perturbationNumber" in keys else 8}
    product |= {"parameterCategory": 1, "parameterNumber": 8, "typeOfGeneratingProcess": 2}
    product |= {"dataDate": int(f"{issued:%Y%m%d}"), "dataTime": 100 * issued.hour}
    timing = {"stepType": "accum", "stepRange": f"{start}-{end}"}
    return grib_message(millimetres, edition=2, **product | keys | timing)


def write_radolan(path, stored, *, product="RY", time="2021-06-01T12:00", tokens="PR E-02INT   5"):
    """`stored` has the south row first."""
    when, (rows, columns) = pd.Timestamp(time), stored.shape
    rest = f"VS 3SW   2.21.0{tokens}GP{rows:4}x{columns:4}MS  5<boo>\x03"
    start = f"{product}{when:%d%H%M}10000{when:%m%y}BY"
    path.write_bytes(
        f"{start}{len(start) + 7 + len(rest) + stored.nbytes:7}{rest}".encode() + stored.tobytes()
    )
    return path


def hang_hdf5(path):
    """Empty the first object in the heap of a NetCDF-4 file, over which HDF5 then loops for ever."""
    data = bytearray(path.read_bytes())
    first = data.index(b"GCOL") + 16
    data[first : first + 16] = bytes(16)
    path.write_bytes(data)
    return path
