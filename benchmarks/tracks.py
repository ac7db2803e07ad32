"""Storm tracks: the fit of the path and its cone, how they hold on other days, and tdating beside them.

python -m benchmarks.tracks --data DIR --fit      # on the training days
python -m benchmarks.tracks --data DIR            # cone, survival and arrivals on the test days
python -m benchmarks.tracks --data DIR --peer     # beside tdating, which needs scikit-image
"""

import numpy as np
import pandas as pd
import shapely
from sklearn.linear_model import QuantileRegressor

import rainahead
from benchmarks.measure import arguments, print_table
from rainahead.data.ground import Ground
from rainahead.data.places import Places
from rainahead.physics.storm_paths import CONE_SHARE, cone_km, cone_terms, corrections
from rainahead.products.tracks.table import MINUTE, CellOptions, cell_table, tracks_in
from rainahead.scores.events import reaches

ARCHIVES = ("catalonia", "slovenia", "singapore")
LEADS = (15, 30, 60, 90, 120)
WARM_UP_MINUTES = 30
STORMY_MMH, STORMY_PIXELS = 13, 100


def spells(folder, most, *, hours=3):
    """Cleaned spells around the stormy ones of every third full hour, spread evenly over the archive."""
    record = rainahead.read(folder)
    times = record.indexes["time"]
    stormy = [
        time
        for time in times[times == times.floor("3h")]
        if reaches(record["rain"].sel(time=time).values, STORMY_MMH).sum() >= STORMY_PIXELS
    ]
    half = pd.Timedelta(hours=hours / 2)
    for index in np.unique(np.linspace(0, len(stormy) - 1, most).round().astype(int)):
        spell = record.sel(time=slice(stormy[index] - half, stormy[index] + half - MINUTE))
        yield rainahead.clean(spell).load()


def later_positions(spell):
    """A row for each cell, frame and lead that the spell has. `moved`, in km, is NaN if the cell is gone."""
    ground = Ground(spell)
    minutes = ((spell.indexes["time"] - spell.indexes["time"][-1]) / MINUTE).tolist()
    frames, rows, km = {}, [], ground.pixel_km
    for track in tracks_in(spell, ground, CellOptions()):
        for sighting in track.sightings:
            frames.setdefault(sighting.minute, []).append((track, sighting))
    for minute, seen in frames.items():
        if minute < minutes[0] + WARM_UP_MINUTES or np.isnan(seen[0][1].velocity):
            continue
        ahead = np.array(minutes) - minute
        # Each lead is the nearest that the step allows, such as 18 minutes for 15.
        leads = {
            name: ahead[abs(ahead - name - 0.1).argmin()] for name in LEADS if abs(ahead - name).min() <= 3
        }
        all_parts = corrections([sighting for _, sighting in seen], km) * km
        for (track, now), parts in zip(seen, all_parts, strict=True):
            centres = {sighting.minute: sighting.centre for sighting in track.sightings}
            rows += [
                (
                    name,
                    lead,
                    now.size * km**2,
                    now.velocity * km,
                    now.flow * km,
                    parts,
                    (centres.get(minute + lead, np.nan) - now.centre) * km,
                )
                for name, lead in leads.items()
            ]
    return pd.DataFrame(rows, columns=["lead", "minutes", "area", "velocity", "flow", "parts", "moved"])


def fit(cases):
    """The weights with the least mean distance at 30 minutes, and then the cone by quantile regression."""
    cases = cases.dropna()
    parts, flow = np.stack(cases["parts"]), cases["flow"].to_numpy()
    velocity = (cases["moved"] / cases["minutes"]).to_numpy() - flow
    weights = (cases["lead"] == 30).to_numpy(float)
    for _ in range(30):
        weighted = parts.conj().T * weights
        mix = np.linalg.solve((weighted @ parts).real, (weighted @ velocity).real)
        weights = (cases["lead"] == 30).to_numpy() / np.abs(parts @ mix - velocity).clip(1e-3)
    minutes = cases["minutes"].to_numpy()
    terms = cone_terms(minutes, cases["area"].to_numpy(), 60 * np.abs(flow + parts @ mix))
    errors = np.log((np.abs(parts @ mix - velocity) * minutes).clip(1e-3))
    # Every lead counts alike, though few cells reach the long ones.
    shares = len(cases) / cases.groupby("lead")["lead"].transform("size")
    cone = QuantileRegressor(quantile=CONE_SHARE, alpha=0, fit_intercept=False, solver="highs-ipm")
    print("weights", mix.round(2), "cone", cone.fit(terms, errors, shares).coef_.round(2))


def cone_rows(name, cases):
    for lead, own in cases.groupby("lead"):
        lasting = own.dropna()
        minutes, velocity = lasting["minutes"].to_numpy(), lasting["velocity"].to_numpy()
        errors = np.abs(lasting["moved"].to_numpy() - minutes * velocity)
        radii = cone_km(minutes, lasting["area"].to_numpy(), 60 * np.abs(velocity))
        if len(lasting):
            yield {
                "Archive": name,
                "Lead": lead,
                "Positions": len(lasting),
                "Cells left": f"{len(lasting) / len(own):.0%}",
                "Median error": np.median(errors),
                "Median radius": np.median(radii),
                "In the cone": f"{np.mean(errors <= radii):.0%}",
            }


def arrivals(spell, *, spacing=8):
    """At points in a lattice: what was said in mid-spell, and when heavy rain came within the hour."""
    times = spell.indexes["time"]
    issued = times[0] + (times[-1] - times[0]).ceil("h") / 2
    later = spell["rain"].sel(time=slice(issued, issued + 60 * MINUTE))[:, ::spacing, ::spacing]
    if issued not in times or later.indexes["time"][-1] < issued + 60 * MINUTE:
        return None
    rows, columns = np.nonzero(later.notnull().all("time").values)
    if not rows.size:
        return None
    ground, is_heavy = Ground(spell), reaches(later.values[:, rows, columns], CellOptions().threshold)
    points = shapely.points(*ground.degrees(ground.points(spacing * (columns + 1j * rows))))
    places = Places(tuple(map(str, range(len(points)))), points)
    table = cell_table(spell.sel(time=slice(issued - 60 * MINUTE, issued)), places=places)
    said = table[table["kind"] == "arrival"].sort_values(["distance_km", "lead_min"]).drop_duplicates("place")
    said = said.set_index("place").reindex(places.names)
    came = np.where(
        is_heavy.any(axis=0), ((later.indexes["time"] - issued) / MINUTE)[is_heavy.argmax(axis=0)], np.nan
    )
    return pd.DataFrame({"reach": said["reach"].fillna("none"), "said": said["lead_min"], "came": came})[
        came != 0
    ]


def arrival_rows(name, cases):
    for reach in ("expected", "possible", "none"):
        own = cases[cases["reach"] == reach]
        yield {
            "Archive": name,
            "Reach": reach,
            "Points": len(own),
            "Heavy rain came": f"{own['came'].notna().mean():.1%}",
            "Share of all that came": f"{own['came'].count() / cases['came'].count():.0%}",
            "Median error, min": (own["said"] - own["came"]).abs().median(),
        }


def main():
    parser = arguments(__doc__)
    parser.add_argument("--fit", action="store_true", help="fit on the training days")
    parser.add_argument("--peer", action="store_true", help="compare with tdating")
    parser.add_argument("--days", choices=("train", "test"), default="test")
    parser.add_argument("--spells", type=int, help="at most so many of each archive")
    given = parser.parse_args()
    folder = given.data / "radar" / "archives" / ("train" if given.fit else given.days)
    if given.peer:
        from benchmarks.tracks_peer import compare

        compare({name: spells(folder / name, given.spells or 10, hours=2) for name in ARCHIVES[:2]})
        return
    positions, reached = {}, {}
    events = sorted(given.data.glob("radar/test/*.nc")) if folder.name == "test" else []
    for path in [*(folder / name for name in ARCHIVES), *events]:
        name, some = path.stem, list(spells(path, given.spells or 30))
        positions[name] = pd.concat([rows for rows in map(later_positions, some) if len(rows)])
        if name in ARCHIVES and not given.fit:
            reached[name] = pd.concat(map(arrivals, some))
        print(f"{name}: {len(some)} spells")
    if given.fit:
        fit(pd.concat(positions.values()))
        return
    print_table(
        [row for name, cases in positions.items() for row in cone_rows(name, cases)], title="Cone, in km"
    )
    print_table(
        [row for name, cases in reached.items() for row in arrival_rows(name, cases)], title="Arrivals"
    )


if __name__ == "__main__":
    main()
