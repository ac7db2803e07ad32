"""From noise to members: each cell takes the rate at which its logits fall to its noise.

`draw_members` is the fast way, for forecasts. `differentiable_members` gives the same, for fitting the noise.
"""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch
from torch import Tensor

from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH, LOG_KNOTS
from rainahead.models.grid.lagrangian.noise import FIELDS, Draw

_KNOTS = len(KNOTS_MMH)
_CELLS_IN_CACHE = 512
_CELLS_PER_TASK = 2**14
_LEAST_FALL = 1e-4
# The logit of the normal distribution function, to 1.4e-4 in probability (Page 1977).
_LINEAR, _CUBIC = 1.5976, 0.070566
_RARE = -4.6  # the logit of 1%


def draw_members(logits: np.ndarray, noise: Draw, out: np.ndarray) -> None:
    """Fill out (member, y, x) from logits (knot, y, x), which like the noise may cover a larger grid."""
    fields, wholes, offsets, places, weights, tail = (part.numpy() for part in noise)
    rows, columns = out.shape[1:]
    at_once = max(1, _CELLS_PER_TASK // columns)

    def fill(top: int) -> None:
        some = slice(top, min(top + at_once, rows))
        logs = np.empty(out[:, some].shape, np.float32)
        _log_rates(logits, fields, wholes, offsets, places, weights, np.float32(tail), LOG_KNOTS, top, logs)
        np.exp(logs, out=out[:, some])

    if rows <= at_once:
        return fill(0)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(fill, range(0, rows, at_once)))
    return None


def differentiable_members(logits: Tensor, noise: Draw) -> Tensor:
    """(member, y, x)"""
    read = noise.fields[:, (noise.places + noise.offsets[:, None, None]) % noise.fields.shape[1]]
    normal = (read * noise.weights[:FIELDS, None]).sum(dim=0) + noise.wholes[:, None, None] * noise.weights[
        FIELDS
    ]
    drawn = normal * (_LINEAR + _CUBIC * normal.square())
    drawn = torch.maximum(drawn, _RARE + noise.tail * (drawn - _RARE))
    passed = (logits[:, None] >= drawn).sum(dim=0)
    below = (passed - 1).clamp(0, _KNOTS - 2)
    upper, lower, log_knots = (
        logits.gather(0, below),
        logits.gather(0, below + 1),
        logits.new_tensor(LOG_KNOTS),
    )
    along = ((upper - drawn) / (upper - lower).clamp(min=_LEAST_FALL)).clamp(0, 1)
    return (log_knots[below] + along * log_knots.diff()[below]).exp() * (passed > 0)


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _log_rates(
    logits: np.ndarray,
    fields: np.ndarray,
    wholes: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    tail: np.float32,
    log_knots: np.ndarray,
    top: int,
    out: np.ndarray,
) -> None:
    """Without branches and in pieces that fit the cache, so that the loops run on vectors."""
    curves = np.empty((2 * _KNOTS, _CELLS_IN_CACHE), np.float32)
    normal = np.empty(_CELLS_IN_CACHE, np.float32)
    gaps, zero, rare = np.diff(log_knots), np.float32(0), np.float32(_RARE)
    for row in range(top, top + out.shape[1]):
        for first in range(0, out.shape[2], _CELLS_IN_CACHE):
            last = min(first + _CELLS_IN_CACHE, out.shape[2])
            for knot in range(_KNOTS - 1):
                upper, lower = logits[knot, row, first:last], logits[knot + 1, row, first:last]
                for cell in range(last - first):
                    slope = gaps[knot] / max(upper[cell] - lower[cell], np.float32(_LEAST_FALL))
                    curves[2 * knot, cell], curves[2 * knot + 1, cell] = upper[cell], slope
            here = places[row, first:last]
            runs = _runs(here)
            for member in range(len(offsets)):
                _read(fields, here, runs, offsets[member], wholes[member], weights, row, first, normal)
                logs = out[member, row - top, first:last]
                for cell in range(last - first):
                    drawn = normal[cell] * (np.float32(_LINEAR) + np.float32(_CUBIC) * normal[cell] ** 2)
                    drawn = max(drawn, rare + tail * (drawn - rare))
                    log = log_knots[0] if curves[0, cell] >= drawn else np.float32(-np.inf)
                    for knot in range(_KNOTS - 1):
                        log += min(
                            max((curves[2 * knot, cell] - drawn) * curves[2 * knot + 1, cell], zero),
                            gaps[knot],
                        )
                    logs[cell] = log


@numba.njit(nogil=True, cache=True)
def _runs(places: np.ndarray) -> np.ndarray:
    """The bounds of the runs of cells that read consecutive places."""
    is_bound = np.ones(len(places) + 1, np.bool_)
    is_bound[1:-1] = places[1:] - places[:-1] != 1
    return np.flatnonzero(is_bound)


@numba.njit(nogil=True, cache=True, inline="always", fastmath={"contract"})
def _read(
    fields: np.ndarray,
    places: np.ndarray,
    runs: np.ndarray,
    offset: int,
    whole: float,
    weights: np.ndarray,
    row: int,
    first: int,
    normal: np.ndarray,
) -> None:
    """One member's noise along a piece of a row. Unsigned positions spare the test for negative ones."""
    size = fields.shape[1]
    for run in range(len(runs) - 1):
        start, stop = runs[run], runs[run + 1]
        while start < stop:  # twice if the run passes the end of the field
            at = (places[start] + offset) & (size - 1)
            count = min(stop - start, size - at)
            for step in range(count):
                cell, column, place = (
                    np.uint64(start + step),
                    np.uint64(first + start + step),
                    np.uint64(at + step),
                )
                total = whole * weights[FIELDS, row, column]
                for field in range(FIELDS):
                    total += weights[field, row, column] * fields[field, place]
                normal[cell] = total
            start += count
