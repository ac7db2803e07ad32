"""Score pysteps on the radar benchmark's cases. It takes hours, so each case's sums are kept in a folder."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import arguments
from benchmarks.peers import nowcast
from benchmarks.radar_cases import HOUR, case_sums, frames, issue_times, test_records
from rainahead.data.geometry import cell_size_km, mean_side_km
from rainahead.data.observations import step_of
from rainahead.scores.events import reaches

CACHE = Path("benchmarks/output/pysteps")
LINDA_ENSEMBLE = "LINDA ensemble"
_SPECTRAL = {"domain": "spectral", "fft_method": "scipy"}
PEERS = {
    "pysteps extrapolation": ("extrapolation", {}),
    "S-PROG": ("sprog", {}),
    "steady STEPS": ("steps", _SPECTRAL | {"vel_pert_method": None}),
    "LINDA": ("linda", {"feature_method": "domain"}),
    "STEPS": ("steps", _SPECTRAL),
    LINDA_ENSEMBLE: ("linda ensemble", {"feature_method": "domain"}),
}
# The share of members from which an ensemble's map "with cuts" draws each rate.
CUTS = {0.5: 0.35, 2.0: 0.25, 8.0: 0.15}
SUBSET = slice(4, None, 8)
"""Of the issue times, for LINDA's ensemble."""


def peer_sums(label, name, record, time, cache):
    path = cache / f"{name}-{pd.Timestamp(time):%Y%m%d%H%M}-{label}.pickle"
    if not path.exists():
        method, settings = PEERS[label]
        step = step_of(record)
        steps = HOUR // step
        scales = {"step_minutes": step.total_seconds() / 60, "cell_km": mean_side_km(cell_size_km(record))}
        made = np.nan_to_num(nowcast(method, frames(record, time, -3, 0), steps, **scales, **settings))
        observed, at_leads = frames(record, time, 1, steps), made[..., [steps // 2 - 1, -1], :, :]
        if made.ndim == 3:
            sums = case_sums(observed, {label: at_leads})
        else:
            levels = [
                rate * (reaches(at_leads, rate).mean(axis=0) >= cut - 1e-6) for rate, cut in CUTS.items()
            ]
            maps = {f"{label}, mean": at_leads.mean(axis=0), f"{label} with cuts": np.max(levels, axis=0)}
            sums = case_sums(observed, maps, members=made)
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(sums))
    return pickle.loads(path.read_bytes())


def main():
    parser = arguments(__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), help="K N: the Kth of N processes")
    options = parser.parse_args()
    sets = test_records(options.data)
    times = {
        name: issue_times(record, count, steps=HOUR // step_of(record))
        for name, (record, count) in sets.items()
    }
    jobs = [
        (label, name, sets[name][0], time)
        for label in PEERS
        for name in sets
        for time in (times[name][SUBSET] if label == LINDA_ENSEMBLE else times[name])
    ]
    for job in jobs[options.share[0] :: options.share[1]]:
        peer_sums(*job, options.cache)


if __name__ == "__main__":
    main()
