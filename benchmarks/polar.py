"""Gridding a radar volume, against wradlib and Py-ART: speed and agreement. Also two checks of the place."""

import os
import shutil
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyproj
import wradlib
import xarray as xr
from scipy.ndimage import map_coordinates, uniform_filter

import rainahead
from benchmarks.measure import arguments, print_table
from rainahead.formats.gathering import Gatherer
from rainahead.formats.options import ReadOptions
from rainahead.formats.period import Period
from rainahead.formats.polar.gridding import sweep_rain
from rainahead.formats.polar.mapping import area_of, ground_reach_m, mapping_of
from rainahead.physics.reflectivity import MARSHALL_PALMER, NO_ECHO_DBZ

os.environ["PYART_QUIET"] = "1"
VOLUMES = {"Wideumont": "bewid.pvol.hdf", "Jabbeke": "bejab.pvol.hdf"}
WET_MMH = 0.5


def cpu_s():
    """With the child process that decodes our files."""
    children = (child.cpu_times() for child in psutil.Process().children())
    return time.process_time() + sum(times.user + times.system for times in children)


def cpu_ms(calls, *, rounds=5, least_s=0.25):
    """The median over rounds in which the calls take turns, each repeated for at least `least_s`."""
    taken = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start, wall, count = cpu_s(), time.perf_counter(), 0
            while not count or time.perf_counter() - wall < least_s:
                call()
                count += 1
            taken[name].append(1000 * (cpu_s() - start) / count)
    return {name: statistics.median(own) for name, own in taken.items()}


class Ours:
    def __init__(self, path):
        self.path = path
        self.sweep = Gatherer(ReadOptions(), Period()).gather([str(path)]).layers[0].sweeps[0]
        self.rays = self.sweep.load()
        self.area = area_of([self.sweep.site], [ground_reach_m(self.sweep.reach_m, self.sweep.elevation_deg)])

    def grid(self):
        return sweep_rain(self.rays, self.sweep.elevation_deg, self.area, self.sweep.site, MARSHALL_PALMER)[0]

    def map_and_grid(self):
        mapping_of.cache_clear()
        return self.grid()

    def from_file(self):
        return rainahead.read(self.path)["rain"].values[0]


class Wradlib:
    """The lowest sweep alone, in float32, onto only those cells that the sweep reaches."""

    def __init__(self, ours, method):
        self.path, self.method = ours.path, method
        self.is_reached = ~np.isnan(ours.grid())
        self.cells = np.stack(np.meshgrid(ours.area.grid.x, ours.area.grid.y), axis=-1)[self.is_reached]
        self.sweep = self.open()
        self.map()

    def open(self):
        with xr.open_dataset(self.path, engine="odim", group="sweep_0", mask_and_scale=False) as sweep:
            return sweep.load()

    def map(self):
        sweep = self.sweep
        site = tuple(float(sweep[name]) for name in ("longitude", "latitude", "altitude"))
        bins, _ = wradlib.georef.spherical_to_xyz(
            sweep["range"].values,
            sweep["azimuth"].values,
            float(sweep["sweep_fixed_angle"]),
            site,
            squeeze=True,
        )
        self.interpolate = self.method(bins[..., :2].reshape(-1, 2), self.cells)

    def rates(self, stored):
        packing = self.sweep["DBZH"].attrs
        dbz = stored * np.float32(packing["scale_factor"]) + np.float32(packing["add_offset"])
        return wradlib.zr.z_to_r(wradlib.trafo.idecibel(dbz), a=200.0, b=1.6)

    def grid(self):
        stored = self.sweep["DBZH"].values.ravel()
        rain = np.full(self.is_reached.shape, np.nan, np.float32)
        if (
            self.method is wradlib.ipol.Nearest
        ):  # it averages nothing, so only the chosen bins need converting
            rain[self.is_reached] = self.rates(self.interpolate(stored))
        else:
            rain[self.is_reached] = self.interpolate(self.rates(stored))
        return rain

    def map_and_grid(self):
        self.map()
        return self.grid()

    def from_file(self):
        self.sweep = self.open()
        return self.grid()


class PyArt:
    """The lowest sweep alone, on one level. It has no mapping that could be kept."""

    def __init__(self, ours):
        import pyart

        self.pyart, self.path, self.axes = pyart, ours.path, ours.area.grid
        self.radar = self.open()

    def open(self):
        return self.pyart.aux_io.read_odim_h5(str(self.path), file_field_names=True).extract_sweeps([0])

    def map_and_grid(self):
        dbz = self.radar.fields["DBZH"]["data"].filled(-32).astype(np.float32)
        self.radar.add_field("rain", {"data": np.ma.array((10 ** (dbz / 10) / 200) ** (1 / 1.6))}, True)
        limits = ((0, 0), (self.axes.y[-1], self.axes.y[0]), (self.axes.x[0], self.axes.x[-1]))
        # The least radius that leaves no holes between rays; height does not count.
        grids = self.pyart.map.map_gates_to_grid(
            self.radar, (1, *self.axes.shape), limits, fields=["rain"], roi_func="dist", z_factor=0,
            xy_factor=0.007, min_radius=600, dist_factor=(0, 1, 1), weighting_function="Barnes2",
        )  # fmt: skip
        return grids["rain"].filled(np.nan)[0, ::-1]

    def from_file(self):
        self.radar = self.open()
        return self.map_and_grid()


def agreement(ours, theirs):
    is_seen = ~np.isnan(ours + theirs)
    ours, theirs = ours[is_seen], theirs[is_seen]
    is_wet = (ours >= WET_MMH) & (theirs >= WET_MMH)
    return {
        "Total, ours to theirs": float(ours.sum() / theirs.sum()),
        "Correlation": float(np.corrcoef(ours, theirs)[0, 1]),
        "Median difference in rain, %": float(100 * np.median(np.abs(theirs[is_wet] / ours[is_wet] - 1))),
        "CSI at 0.5 mm/h": float(is_wet.sum() / ((ours >= WET_MMH) | (theirs >= WET_MMH)).sum()),
    }


def speed_and_agreement(folder):
    speeds, agreements = [], []
    for radar, name in VOLUMES.items():
        ours = Ours(folder / name)
        peers = {
            "wradlib, nearest bin": Wradlib(ours, wradlib.ipol.Nearest),
            "wradlib, inverse distance": Wradlib(ours, wradlib.ipol.Idw),
            "Py-ART": PyArt(ours),
        }
        rain = ours.from_file()
        for peer, own in peers.items():
            agreements.append({"Radar": radar, "Peer": peer} | agreement(rain, own.map_and_grid()))
        jobs = {"mapping and gridding": "map_and_grid", "mapping kept": "grid", "file to grid": "from_file"}
        for job, method in jobs.items():
            calls = {
                peer: getattr(own, method, own.map_and_grid) for peer, own in {"Ours": ours, **peers}.items()
            }
            ms = cpu_ms(calls)
            ratios = {peer: f"{ms[peer]:.3g} ({ms[peer] / ms['Ours']:.1f}x)" for peer in peers}
            speeds.append({"Radar": radar, "Job": job, "Ours": ms["Ours"]} | ratios)
    print_table(speeds, title="CPU time, ms")
    print_table(agreements, title="Agreement")


def sample(record, values, longitudes, latitudes):
    x, y = pyproj.Proj(record["crs"].attrs["crs_wkt"])(longitudes, latitudes)
    at = [(float(record["y"][0]) - y) / 1000, (x - float(record["x"][0])) / 1000]
    return map_coordinates(values, at, order=1, cval=np.nan)


def on_grid_of(record, other, frame=0):
    places = pyproj.Proj(record["crs"].attrs["crs_wkt"])(*np.meshgrid(record["x"], record["y"]), inverse=True)
    return sample(other, other["rain"][frame].values, *places)


def best_shift(pairs, shifts):
    """How far the second maps must move to match the first best, and the correlations."""

    def correlation(shift):
        first = np.concatenate([one.ravel() for one, _ in pairs])
        second = np.concatenate([np.roll(two, shift, (0, 1)).ravel() for _, two in pairs])
        is_seen = ~np.isnan(first + second)
        return float(np.corrcoef(first[is_seen], second[is_seen])[0, 1])

    found = {shift: correlation(shift) for shift in shifts}
    south, east = best = max(found, key=found.get)
    return {"Correlation": found[0, 0], "Best shift north, east, km": (-south, east), "There": found[best]}


def places(data):
    """Two radars that see one storm must put it in one place."""
    shifts = [(south, east) for south in range(-3, 4) for east in range(-3, 4)]
    jabbeke, wideumont = (rainahead.read(data / "polar" / VOLUMES[name]) for name in ("Jabbeke", "Wideumont"))
    pairs = [(np.log1p(jabbeke["rain"][0].values), np.log1p(on_grid_of(jabbeke, wideumont)))]
    rows = [{"Pair": "Jabbeke and Wideumont"} | best_shift(pairs, shifts)]
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(data / "polar" / "dwd-dx.zip", folder)
        one, two = (rainahead.read(f"{folder}/*{name}*").load() for name in ("fbg", "tur"))
    pairs = [(np.log1p(one["rain"][n].values), np.log1p(on_grid_of(one, two, n))) for n in range(0, 25, 2)]
    rows.append({"Pair": "Feldberg and Türkheim"} | best_shift(pairs, shifts))
    print_table(rows, title="Two radars, log(1 + rain)")

    ours = rainahead.read([data / "polar" / name for name in VOLUMES.values()])
    theirs = on_grid_of(ours, rainahead.read(data / "faults" / "real" / "belgium-comp"))
    smooth = partial(uniform_filter, size=15)
    rain, is_seen = ours["rain"][0].values, ~np.isnan(ours["rain"][0].values + theirs)
    one, two = (np.log1p(smooth(np.where(is_seen, own, 0)).clip(0))[is_seen] for own in (rain, theirs))
    row = {"Our mean, mm/h": float(rain[is_seen].mean()), "RMI's": float(theirs[is_seen].mean())}
    row["Correlation over 15 km"] = float(np.corrcoef(one, two)[0, 1])
    print_table([row], title="RMI's hour before")


def decoding():
    """Py-ART's small test files, which keep real headers, as we read them and as Py-ART does."""
    import pyart

    files = {
        "NEXRAD, message 1": (pyart.testing.NEXRAD_ARCHIVE_MSG1_FILE, "reflectivity"),
        "NEXRAD, message 31": (pyart.testing.NEXRAD_ARCHIVE_MSG31_FILE, "reflectivity"),
        "CfRadial 1": (pyart.testing.CFRADIAL_PPI_FILE, "reflectivity_horizontal"),
        "IRIS": (pyart.testing.SIGMET_PPI_FILE, "reflectivity"),
    }
    rows = []
    for name, (source, field) in files.items():
        content = bytearray(Path(source).read_bytes())
        if name == "IRIS":  # it was shortened, and still states its old length
            content[4:8] = len(content).to_bytes(4, "little")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "volume").write_bytes(content)
            rays, radar = (
                Ours(path).rays,
                pyart.io.read(str(path), **({"linear_interp": False} if "NEXRAD" in name else {})),
            )
            theirs = radar.get_field(0, field)[np.argsort(radar.get_azimuth(0), kind="stable")]
        dbz = np.empty(rays.stored.shape, np.float32)
        rays.packing.unpack(rays.stored, dbz)
        # Py-ART repeats the long bins of message 1, to fit those of its velocities.
        theirs = theirs[:, np.abs(radar.range["data"][:, None] - rays.ranges_m).argmin(axis=0)]
        is_echo, is_rain = ~np.ma.getmaskarray(theirs), dbz > NO_ECHO_DBZ
        rows.append(
            {
                "Format": name,
                "Bins with an echo": int(is_echo.sum()),
                "Rain in one only": int((is_rain != (theirs > NO_ECHO_DBZ).filled(False)).sum()),
                "Largest difference, dB": float(np.abs(theirs - dbz)[is_echo].max()),
            }
        )
    print_table(rows, title="Decoding")


if __name__ == "__main__":
    data = arguments(__doc__).parse_args().data
    warnings.simplefilter("ignore")
    speed_and_agreement(data / "polar")
    places(data)
    decoding()
