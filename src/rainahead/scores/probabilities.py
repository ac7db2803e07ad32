"""Statistics of probabilities: the Brier sum, and the bins behind reliability and ROC."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

_TICKS = 10_000
# Narrow near zero, where all the probabilities of heavy rain lie.
_EDGE_TICKS = np.r_[
    0, 1, 2, 5, 10, 20, 35, 50, 75, 100, 150, 200, 300, 400, 500, 750, 1000 : _TICKS + 1 : 500
]
BIN_EDGES = _EDGE_TICKS / _TICKS
"""Lower edges. The last bin holds certainty alone."""
_BIN_OF_TICK = np.searchsorted(_EDGE_TICKS, np.arange(_TICKS + 1), side="right") - 1


def probability_sums(
    probabilities: Iterable[np.ndarray], events: Sequence[np.ndarray], cells: int
) -> dict[str, np.ndarray]:
    """Per threshold. Both must be zero outside the `cells` that are scored."""
    rows = [
        _at_threshold(p.ravel(), came.ravel(), cells) for p, came in zip(probabilities, events, strict=True)
    ]
    names = ("brier", "bin_cells", "bin_events", "bin_probability")
    return {name: np.array(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}


def certain_sums(
    cells: int, events: ArrayLike, warnings: ArrayLike, hits: ArrayLike
) -> dict[str, np.ndarray]:
    """The same for a forecast that says only 0 or 1, from its contingency table."""
    events, warnings, hits = np.array([events, warnings, hits])
    bins = np.zeros((3, len(hits), len(BIN_EDGES)))
    bins[0, :, 0], bins[1, :, 0] = cells - warnings, events - hits
    bins[:, :, -1] = warnings, hits, warnings
    return {
        "brier": events + warnings - 2 * hits,
        "bin_cells": bins[0],
        "bin_events": bins[1],
        "bin_probability": bins[2],
    }


def _at_threshold(chance: np.ndarray, came: np.ndarray, cells: int) -> tuple[np.ndarray, ...]:
    error = chance - came
    # Most cells fall into the first bin, which is quicker to fill from the totals.
    raised = np.flatnonzero(chance >= 0.5 / _TICKS)
    some = chance.take(raised)
    bins = _BIN_OF_TICK.take((some * _TICKS + 0.5).astype(np.intp), mode="clip")
    size = len(BIN_EDGES)
    counts = np.bincount(bins, minlength=size)
    happened = np.bincount(bins[came.take(raised)], minlength=size)
    stated = np.bincount(bins, some, minlength=size).astype(np.float64)
    counts[0], happened[0] = cells - len(raised), np.count_nonzero(came) - happened.sum()
    stated[0] = max(chance.sum() - some.sum(), 0)
    return error @ error, counts, happened, stated
