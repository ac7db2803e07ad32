"""Storms outlast a batch, so each batch notes its events and warnings, and they are joined at the end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rainahead.data.quantities import observed
from rainahead.data.windows import Cases
from rainahead.scores.events import reaches
from rainahead.scores.storms import storm_sums
from rainahead.scores.sums import Sums
from rainahead.scores.table import Key
from rainahead.verification.outlooks import Outlooks
from rainahead.verification.trial import Trial

_STEPS_BETWEEN_STATIONS = 2**32


@dataclass(frozen=True)
class Marks:
    """The few cases with an event or a warning. `waits` and `warned` are (case, lead, threshold)."""

    record: int
    quantity: str
    positions: np.ndarray
    blocks: np.ndarray
    waits: np.ndarray
    warned: dict[str, np.ndarray]


def mark_storms(
    trial: Trial, cases: Cases, quantity: str, scored: np.ndarray, outlooks: Mapping[str, Outlooks]
) -> Marks:
    request = trial.request
    thresholds, each_step = request.thresholds[quantity], tuple(range(1, request.steps + 1))
    so_far = observed(quantity, trial.record, cases, replace(request, lead_steps=each_step))
    reached = reaches(so_far[..., None], thresholds)
    came = reached[:, np.array(request.lead_steps) - 1] & scored[..., None]
    warned = {
        label: reaches(given.best[..., None], thresholds) & scored[..., None]
        for label, given in outlooks.items()
    }
    rows = np.flatnonzero(np.any([came, *warned.values()], axis=(0, 2, 3)))
    marked = cases[rows]
    assert marked.stations is not None
    steps = (marked.times - trial.cases.times[0]) // request.step.to_timedelta64()
    return Marks(
        trial.number,
        quantity,
        positions=marked.stations.astype(np.int64) * _STEPS_BETWEEN_STATIONS + steps,
        blocks=trial.blocks(marked.times),
        waits=came[rows] * (reached[rows].argmax(axis=1)[:, None] + 1).astype(np.int16),
        warned={label: said[rows] for label, said in warned.items()},
    )


def add_storms(sums: Mapping[Key, Sums], marks: Sequence[Marks], trial: Trial) -> None:
    """Give the statistics of each block of this record its storms and alarms."""
    request, minutes = trial.request, trial.request.step / pd.Timedelta(minutes=1)
    leads = (request.leads / np.timedelta64(1, "m")).tolist()
    size = int(trial.blocks(trial.cases.times).max()) + 1
    for quantity in request.quantities:
        own = [part for part in marks if (part.record, part.quantity) == (trial.number, quantity)]
        if not own:
            continue
        order = np.argsort(np.concatenate([part.positions for part in own]))
        positions, blocks, waits = (
            np.concatenate([getattr(part, name) for part in own])[order]
            for name in ("positions", "blocks", "waits")
        )
        for label in own[0].warned:
            warned = np.concatenate([part.warned[label] for part in own])[order]
            for lead, gap in enumerate(request.lead_steps):
                each = [
                    storm_sums(positions, waits[:, lead, n], warned[:, lead, n], blocks, gap=gap, size=size)
                    for n in range(waits.shape[2])
                ]
                counted = {name: np.stack([one[name] for one in each], 1, dtype=float) for name in each[0]}
                counted["warning_minutes"] = counted.pop("warning_steps") * minutes
                for block in range(size):
                    if (key := Key(label, quantity, trial.number, leads[lead], block)) in sums:
                        sums[key].update({name: values[block] for name, values in counted.items()})
