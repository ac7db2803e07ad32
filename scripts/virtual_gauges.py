"""Rain gauges and networks of them, made from the training days of the radar archives."""

import numpy as np
import pandas as pd
import pyproj
import xarray as xr

import rainahead
from rainahead.data.geometry import KM_PER_DEGREE, projection_of
from rainahead.data.observations import make_observations, step_of

# Per archive, a factor on its rain. Catalonia's is measured against its gauges; the others are rough.
ARCHIVES = {"catalonia": 1 / 1.45, "slovenia": 0.7, "singapore": 1.0, "singapore-city": 1.0}
_LINES, _FRAMES_AT_ONCE = 72, 240


def sites_of(data, name):
    """The archive's rain at some thousand cells, as stations. Clutter and blocked sectors are left out."""
    grid = rainahead.read(data / "radar" / "archives" / "train" / name)[["rain"]]
    random = np.random.default_rng(0)
    rows, columns = (
        np.sort(random.choice(np.arange(size // 8, size - size // 8), _LINES, replace=False))
        for size in grid["rain"].shape[1:]
    )
    starts = range(0, grid.sizes["time"], _FRAMES_AT_ONCE)
    parts = [grid["rain"][start : start + _FRAMES_AT_ONCE].values[:, rows][..., columns] for start in starts]
    few = grid.drop_vars("rain").isel(y=rows, x=columns)
    few = without_outages(few.assign(rain=(("time", "y", "x"), np.concatenate(parts))))
    to_degrees = pyproj.Transformer.from_crs(projection_of(grid), 4326, always_xy=True)
    east, north = to_degrees.transform(*(axis.ravel() for axis in np.meshgrid(few["x"], few["y"])))
    rain = few["rain"].values.reshape(few.sizes["time"], -1)
    seen, wet = (~np.isnan(rain)).mean(axis=0), (rain > 0.5).mean(axis=0)
    usual = np.median(wet[seen > 0.9])
    sound = (seen > 0.9) & (wet > usual / 2) & (wet < usual * 2.5)
    rain = np.minimum(rain[:, sound] * np.float32(ARCHIVES[name]), 150)
    return stations(rain, few["time"].values, north[sound], east[sound], step_of(grid), name)


def without_outages(grid):
    """Without the frames that lose much of the rain which is there both shortly before and after."""
    wet = pd.Series((grid["rain"].values[:, ::4, ::4] > 0).mean(axis=(1, 2)), grid["time"].values)
    span = 5 * step_of(grid)
    around = np.minimum(wet.rolling(span).max(), wet[::-1].rolling(span).max()[::-1])
    return grid.isel(time=((wet >= 0.7 * around) | (around < 0.01)).values)


def stations(rain, times, latitude, longitude, step, name):
    coords = {
        "time": times,
        "station": [f"{name}-{number}" for number in range(len(latitude))],
        "latitude": ("station", latitude),
        "longitude": ("station", longitude),
    }
    return make_observations(
        xr.Dataset({"rain": (("time", "station"), rain)}, coords), step=pd.Timedelta(step)
    )


def some_network(sites, random):
    """Some of the sites, in an oblong of 15 to 120 km around one of them."""
    north, east = sites["latitude"].values, sites["longitude"].values
    centre = random.integers(len(north))
    offsets = (east - east[centre]) * np.cos(np.radians(north[centre])) + 1j * (north - north[centre])
    turned = offsets * KM_PER_DEGREE * np.exp(2j * np.pi * random.random())
    length = np.exp(random.uniform(np.log(25), np.log(120)))
    reach = np.maximum(np.abs(turned.real), np.abs(turned.imag) / random.uniform(0.5, 1)) / (length / 2)
    count = random.integers(12, 36)
    inside = np.argsort(reach)[: max((reach <= 1).sum(), count)]
    return sites.isel(station=np.sort(random.choice(inside, count, replace=False)))


def as_gauges(sites, step, random, *, pace=1.0):
    """What tipping buckets would have logged there, in a climate that is somewhat wetter or drier.

    A gauge catches more or less than the cell above it: by its site, and from one frame to the next.
    With `pace` the weather passes so much faster, and the gauges have no place, as their days have no noon.
    """
    frame, times = step_of(sites), sites.indexes["time"]
    regular = sites["rain"].to_pandas().reindex(pd.date_range(times[0], times[-1], freq=frame))
    rates = regular.fillna((regular.shift(1) + regular.shift(-1)) / 2).to_numpy()
    count = rates.shape[1]
    scale = random.lognormal(0, 0.3) * random.lognormal(0, 0.15, count) * random.gamma(8, 1 / 8, rates.shape)
    bucket_mm = random.choice([0.1, 0.2, 0.2, 0.254])
    ends = pd.date_range(times[0].ceil(step), times[0] + (times[-1] - times[0]) / pace, freq=step)

    def so_far(values):
        sums, position = np.cumsum(values, axis=0), (pace * (ends - times[0]) / frame).to_numpy()
        return np.stack([np.interp(position, np.arange(len(sums)), column) for column in sums.T], axis=1)

    fallen_mm = so_far(np.nan_to_num(rates * scale)) * (frame / pace / pd.Timedelta("1h"))
    tips = np.diff(np.floor(fallen_mm / bucket_mm + random.random(count)), axis=0)
    rain = tips * bucket_mm * (pd.Timedelta("1h") / pd.Timedelta(step))
    rain[np.diff(so_far(np.isnan(rates)), axis=0) > 1e-6] = np.nan
    kept = ~np.isnan(rain).all(axis=1)
    place = (sites[name].values * (1 if pace == 1 else np.nan) for name in ("latitude", "longitude"))
    return stations(rain[kept].astype(np.float32), ends[1:][kept], *place, step, sites["station"].values[0])
