"""Catchments: how reliable their chances are, what they cost beside the grid, and a continent of them."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.radar_cases import (
    BINS,
    HOUR,
    RATES_MMH,
    TOTALS_MM,
    frames,
    held_out_records,
    issue_times,
    test_records,
)
from rainahead.data.geometry import cell_size_km, geographic_bounds
from rainahead.data.observations import step_of
from rainahead.data.places import weigh
from rainahead.formats.places.features import make_places
from rainahead.formats.places.reading import read_places
from rainahead.formats.writers.contents import chances_of
from rainahead.scores.bootstrap import draw_weights, with_interval
from rainahead.scores.events import reaches

AREAS_KM2 = (10, 100, 1000)
EACH = 300
"""The most catchments of one size on one radar."""
EVENTS = [("total", limit) for limit in TOTALS_MM] + [("rain", limit) for limit in RATES_MMH]
BLOCKS = 8
"""Of each radar's consecutive issue times, which are resampled together."""
QUESTIONS = {
    "rain, its mean and its chances": {"variables": "rain,rain_mean,rain_probability"},
    "the chance of 10 mm": {"thresholds": "10mm"},
    "amounts with 20 members": {"variables": "amount,amount_mean", "members": 20},
}
ENOUGH = 100
"""Forecasts in a bin of the reliability table."""


def catchments(record, area_km2, count, *, time=None, corners=None):
    """Irregular polygons of half to twice this area that do not overlap, where the radar sees."""
    west, south, east, north = geographic_bounds(record)
    plane = f"+proj=laea +lat_0={(south + north) / 2} +lon_0={(west + east) / 2} +units=km"
    half = 0.55 * np.array(cell_size_km(record))[::-1] * (record.sizes["x"], record.sizes["y"])
    random = np.random.default_rng(area_km2)
    seeds = random.uniform(-half, half, (max(round(4 * half.prod() / area_km2), 3), 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds)))
    cells = shapely.intersection(cells, shapely.box(*-half, *half))
    cells = random.permutation(cells[np.abs(np.log2(shapely.area(cells) / area_km2)) <= 1])[: 5 * count]
    if not cells.size:
        return []
    if corners:
        cells = shapely.segmentize(cells, shapely.length(cells) / corners)
    weights = weigh(make_places(cells, {}, crs=plane), record)
    rain = record["rain"].isel(time=-1) if time is None else record["rain"].sel(time=time)
    return list(
        weights.places.shapes[weights.in_view(np.isfinite(weights.pick(rain.values))) > 0.999][:count]
    )


def reliability_sums(record, count, model):
    """(issue time, area, event, [forecasts, sum of chances, events], bin)

    Totals are those of the hour, and rates those at 30 and 60 minutes.
    """
    steps = HOUR // step_of(record)
    times = issue_times(record, count, steps=steps)
    shapes = [catchments(record, area, EACH, time=times[0]) for area in AREAS_KM2]
    sizes = np.repeat(np.arange(len(shapes)), list(map(len, shapes)))
    places = make_places([shape for own in shapes for shape in own], {})
    weights, leads = weigh(places, record), {"total": [-1], "rain": [steps // 2 - 1, -1]}
    asked = {
        "variables": "rain_probability,total_probability",
        "thresholds": [*(f"{mm}mm" for mm in TOTALS_MM), *(f"{mmh}mm/h" for mmh in RATES_MMH)],
    }
    sums = np.zeros((len(times), len(AREAS_KM2), len(EVENTS), 3, BINS))
    for case, issued in zip(sums, times, strict=True):
        made = rainahead.forecast(record, model, at=issued, lead=HOUR, places=places, **asked)
        rates = weights.means(frames(record, issued, 1, steps))
        truths = {"rain": rates, "total": rates.cumsum(axis=0) * (step_of(record) / HOUR)}
        for event, (quantity, limit) in enumerate(EVENTS):
            chance = chances_of(made, quantity)[limit].values[leads[quantity]]
            truth = truths[quantity][leads[quantity]]
            known = np.isfinite(chance + truth)
            bins = np.minimum(chance[known] * BINS + 1e-6, BINS - 1).astype(int)
            counted = np.stack([np.ones(len(bins)), chance[known], reaches(truth[known], limit)], axis=1)
            np.add.at(
                case[:, event].swapaxes(1, 2), (np.broadcast_to(sizes, known.shape)[known], bins), counted
            )
    return sums


def reliability_rows(by_radar):
    """A gap is the share that came true less the mean chance, in one bin of chances."""
    resampled = 0
    for seed, sums in enumerate(by_radar):
        blocks = np.stack([part.sum(axis=0) for part in np.array_split(sums, BLOCKS)])
        resampled += np.einsum("rb,b...->r...", draw_weights(len(blocks), resamples=2000, seed=seed), blocks)
    for (size, area), (event, (quantity, limit)) in product(enumerate(AREAS_KM2), enumerate(EVENTS)):
        count, said, came = np.moveaxis(resampled[:, size, event], 1, 0)
        gaps, is_full = (came - said) / np.where(count, count, np.nan), count[0] >= ENOUGH
        worst = np.where(is_full, np.abs(gaps[0]), -1).argmax()
        if is_full.any():
            yield {
                "km2": area,
                "Event": f"{limit:g} mm in the hour" if quantity == "total" else f"{limit:g} mm/h",
                "Came true": int(came[0].sum()),
                **{
                    f"{n / BINS:.0%}-{(n + 1) / BINS:.0%}": f"{gaps[0, n]:+.2f}" if is_full[n] else ""
                    for n in range(BINS)
                },
                "95% interval of the largest": "{:+.2f} to {:+.2f}".format(
                    *with_interval(gaps, BLOCKS * len(by_radar))[1:, worst]
                ),
            }


def reliability(options):
    records = test_records(options.data) if options.test else held_out_records(options.data)
    archives = {path.name for path in options.data.glob("radar/archives/*/*")}
    by_radar = {
        name: reliability_sums(record, options.cases or count, options.model)
        for name, (record, count) in records.items()
        if name in archives
    }
    days = "test days" if options.test else "held-out training days"
    print_table(reliability_rows(by_radar.values()), title=f"Came true less chance, on the {days}")
    for name, sums in by_radar.items() if options.by_radar else ():
        print_table(reliability_rows([sums]), title=f"{name}, {len(sums)} issue times")


def cost(options):
    """CPU time of one hour from a wet moment, on a regional and on a national grid."""
    catalonia, count = held_out_records(options.data)["catalonia"]
    catalonia = catalonia.sel(time=slice(None, issue_times(catalonia, count, steps=10)[count // 2]))
    finland = rainahead.read(options.data / "radar" / "train" / "finland-20160928.nc")
    rows = []
    for name, record, area_km2, repeats in (("Catalonia", catalonia, 50, 3), ("Finland", finland, 300, 1)):
        record = record.isel(time=slice(-12, None)).load()
        with tempfile.TemporaryDirectory() as folder:
            path = write_geojson(catchments(record, area_km2, 1000, corners=200), Path(folder))
            start, places = time.process_time(), read_places(path)
            reading = time.process_time() - start
        rainahead.forecast(record, places=places, lead=step_of(record))
        for label, asked in QUESTIONS.items():
            seconds = np.zeros((repeats, 2))
            for repeat, side in np.ndindex(seconds.shape):
                start = time.process_time()
                rainahead.forecast(record, places=places if side else None, **asked)
                seconds[repeat, side] = time.process_time() - start
            grid, series = np.median(seconds, axis=0)
            rows.append(
                {"Grid": name, "Polygons": len(places), "Asked for": label, "Grid, s": grid}
                | {"Places, s": series, "Ratio": series / grid, "With the file": (series + reading) / grid}
            )
    print_table(rows, title="Polygons of 200 corners, beside the grid's forecast of the same variables")


def mrms(options):
    """The whole command. Three real frames are at hand, so the oldest also stands for the nine before it."""
    import eccodes

    real = sorted(options.data.glob("formats/radar/mrms/*.grib2"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stamps = pd.date_range("2019-06-10", periods=12, freq="2min")
        for stamp, path in zip(stamps, [real[0]] * 9 + real, strict=True):
            message = eccodes.codes_new_from_message(path.read_bytes())
            eccodes.codes_set(message, "minute", stamp.minute)
            (folder / f"PrecipRate_{stamp:%Y%m%d-%H%M%S}.grib2").write_bytes(
                eccodes.codes_get_message(message)
            )
        basins = write_geojson(catchments(rainahead.read(real), 1000, 1000, corners=200), folder)
        command = ["forecast", folder / "*.grib2", "--places", basins, "-o", folder / "series.csv"]
        command += ["--variables", "amount,amount_mean,amount_probability", "--members", "20"]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rainahead", *command], check=True, stdout=subprocess.DEVNULL)
        used, table = resource.getrusage(resource.RUSAGE_CHILDREN), pd.read_csv(folder / "series.csv")
    row = {
        "Catchments": table["station"].nunique(),
        "Leads": table["lead_min"].nunique(),
        "Seconds": time.perf_counter() - start,
        "CPU seconds": used.ru_utime + used.ru_stime,
        "Peak GB": used.ru_maxrss * 1024 / 1e9,
    }
    print_table([row], title="20 members for catchments of 500 to 2,000 km2 all over the MRMS grid")


def write_geojson(shapes, folder):
    features = [
        {
            "type": "Feature",
            "properties": {"name": f"Basin {n}"},
            "geometry": shapely.geometry.mapping(shapely.set_precision(shape, 1e-6)),
        }
        for n, shape in enumerate(shapes)
    ]
    (path := folder / "basins.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    return path


def main():
    parts = {part.__name__: part for part in (reliability, cost, mrms)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--test", action="store_true", help="score the test days, not held-out training days")
    parser.add_argument("--cases", type=int, help="issue times for each radar")
    parser.add_argument("--by-radar", action="store_true", help="add a table for each radar")
    parser.add_argument("--model", help="a folder; by default the shipped model")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
