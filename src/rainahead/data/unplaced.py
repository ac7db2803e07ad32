"""Rain that a gauge measured, but that is no step's whole rain.

It comes of steps that were logged in part, and of what a counter gained over a gap. It has fallen, so alerts
count it. As coordinates along (time, station), it reaches no model and no score.
"""

import numpy as np

from rainahead.data.observations import Observations

# In mm, at the stamp by which it was known; NaN where there is none. It is negative where a counter has
# taken back a rise.
UNPLACED_RAIN = "unplaced_rain"
# It fell within so many steps, up to that stamp.
UNPLACED_STEPS = "unplaced_steps"
UNPLACED = (UNPLACED_RAIN, UNPLACED_STEPS)


def unplaced_mm(record: Observations, station: int, stamps: np.ndarray) -> np.ndarray:
    """For consecutive stamps, what surely fell within them and was known by the last.

    Each amount stands at the first step in which it may have fallen, so a moving window never holds it late.
    """
    placed = np.zeros(len(stamps), np.float32)
    if UNPLACED_RAIN not in record.coords or not len(stamps):
        return placed
    times = record.variables["time"].values
    rows = slice(np.searchsorted(times, stamps[0]), np.searchsorted(times, stamps[-1], side="right"))
    amounts, steps = (record.variables[name].values[rows, station] for name in UNPLACED)
    first = np.searchsorted(stamps, times[rows]) + 1 - steps
    inside = (first >= 0) & ~np.isnan(amounts)
    np.add.at(placed, first[inside].astype(int), amounts[inside])
    return placed


def has_unplaced(record: Observations) -> np.ndarray:
    """Per stamp, whether any station has such rain."""
    if UNPLACED_RAIN not in record.coords:
        return np.zeros(record.sizes["time"], bool)
    return np.asarray((record[UNPLACED_RAIN].values > 0).any(axis=1))
