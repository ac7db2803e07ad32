"""Statistics of whole storms at stations: was each one announced, and how early?"""

import numpy as np


def storm_sums(
    positions: np.ndarray, waits: np.ndarray, warned: np.ndarray, blocks: np.ndarray, *, gap: int, size: int
) -> dict[str, np.ndarray]:
    """Count storms and alarms, each in the block where it starts; there are `size` blocks.

    `positions` are issue times in steps, ascending, with stations far apart. `waits` are the steps until
    the threshold was reached, and 0 where that was not within the lead. A storm is a run of such events,
    and an alarm a run of warnings; either goes on through a pause of up to `gap` steps.
    """
    came = waits > 0
    storm, first = _runs(positions[came], gap)
    onset = (positions + waits)[came][first]
    notice = np.zeros(len(first))
    # A warning given at or after the onset is no detection.
    np.maximum.at(notice, storm, (onset[storm] - positions[came]) * warned[came])
    alarm, raised = _runs(positions[warned], gap)
    is_false = np.bincount(alarm, came[warned], len(raised)) == 0
    storm_blocks, alarm_blocks = blocks[came][first], blocks[warned][raised]
    return {
        "storms": np.bincount(storm_blocks, minlength=size),
        "storms_detected": np.bincount(storm_blocks, notice > 0, size),
        "warning_steps": np.bincount(storm_blocks, notice, size),
        "alarms": np.bincount(alarm_blocks, minlength=size),
        "false_alarms": np.bincount(alarm_blocks, is_false, size),
    }


def _runs(positions: np.ndarray, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The run that each position is in, and where each run starts."""
    starts = np.diff(positions, prepend=-np.inf) > gap
    return np.cumsum(starts) - 1, np.flatnonzero(starts)
