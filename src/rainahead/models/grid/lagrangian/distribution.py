"""Each cell's distribution of rain.

The network gives the logit of reaching each of a few rates, the knots. Between them the logit is linear
in the logarithm of the rate, so any probability and any quantile follow in closed form.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

KNOTS_MMH = (0.04, 0.15, 0.5, 2.0, 8.0, 24.0, 72.0, 300.0)
LOG_KNOTS = np.log(np.array(KNOTS_MMH, np.float32))
_KNOTS = len(KNOTS_MMH)
_CELLS_IN_CACHE = 1024
_CELLS_PER_TASK = 2**15


def probability(logits: np.ndarray, threshold_mmh: float, out: np.ndarray) -> None:
    """The chance of at least this rate, from logits (..., knot, y, x). Below the first knot, all is dry."""
    level = max(np.log(np.float32(threshold_mmh)), LOG_KNOTS[0])
    below = min(int(np.searchsorted(LOG_KNOTS, level, side="right")) - 1, _KNOTS - 2)
    share = np.float32((level - LOG_KNOTS[below]) / (LOG_KNOTS[below + 1] - LOG_KNOTS[below]))
    lower, upper = logits[..., below, :, :], logits[..., below + 1, :, :]
    # All in place: on a continental grid, fresh memory costs more than the arithmetic.
    np.subtract(lower, upper, out=out)
    np.maximum(out, 0, out=out)
    out *= share
    out -= lower
    with np.errstate(over="ignore"):
        np.exp(out, out=out)
    out += 1
    np.reciprocal(out, out=out)


def rates_at_cuts(logits: np.ndarray, cuts: np.ndarray, out: np.ndarray) -> None:
    """The map that reaches each knot where its probability reaches that knot's cut."""
    nowhere = np.zeros(out.size, np.int32)
    draw(logits, np.zeros(1, np.float32), nowhere, nowhere[:1], out[None], margins=np.log(cuts / (1 - cuts)))


def draw(
    logits: np.ndarray,
    noise: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    *,
    margins: np.ndarray | None = None,
) -> None:
    """Fill out (member, y, x) with the rates at which logits (knot, y, x) fall to logistic noise.

    A cell of a member reads the noise, whose length is a power of two, at its place plus that member's
    offset, wrapping round.
    """
    flat = np.ascontiguousarray(logits).reshape(_KNOTS, -1)
    lowered = np.zeros(_KNOTS, np.float32) if margins is None else margins.astype(np.float32)
    rates = out.reshape(len(out), -1, copy=False)

    def fill(start: int) -> None:
        part = slice(start, start + _CELLS_PER_TASK)
        logs = np.empty((len(offsets), len(places[part])), np.float32)
        _log_rates(flat, lowered, noise, places, offsets, start, LOG_KNOTS, logs)
        np.exp(logs, out=rates[:, part])

    starts = range(0, flat.shape[1], _CELLS_PER_TASK)
    if len(starts) == 1:
        return fill(0)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(fill, starts))
    return None


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"})
def _log_rates(
    logits: np.ndarray,
    margins: np.ndarray,
    noise: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    start: int,
    log_knots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Without branches and in pieces that fit the cache, so that the loops run on vectors."""
    tops = np.empty((_KNOTS, _CELLS_IN_CACHE), np.float32)
    slopes = np.empty((_KNOTS - 1, _CELLS_IN_CACHE), np.float32)
    drawn = np.empty(_CELLS_IN_CACHE, np.float32)
    wrap, zero = np.uint32(len(noise) - 1), np.float32(0)
    for first in range(0, out.shape[1], _CELLS_IN_CACHE):
        count = min(_CELLS_IN_CACHE, out.shape[1] - first)
        here = places[start + first : start + first + count]
        for knot in range(_KNOTS):
            given = logits[knot, start + first : start + first + count]
            for cell in range(count):
                tops[knot, cell] = given[cell] - margins[knot]
        for knot in range(_KNOTS - 1):
            gap = log_knots[knot + 1] - log_knots[knot]
            for cell in range(count):
                tops[knot + 1, cell] = min(tops[knot + 1, cell], tops[knot, cell] - np.float32(1e-4))
                slopes[knot, cell] = gap / (tops[knot, cell] - tops[knot + 1, cell])
        for member in range(len(offsets)):
            logs = out[member, first : first + count]
            for cell in range(count):
                drawn[cell] = noise[np.uint32(here[cell] + offsets[member]) & wrap]
            for cell in range(count):
                logs[cell] = log_knots[0] if tops[0, cell] >= drawn[cell] else np.float32(-np.inf)
            for knot in range(_KNOTS - 1):
                gap = log_knots[knot + 1] - log_knots[knot]
                for cell in range(count):
                    logs[cell] += min(max((tops[knot, cell] - drawn[cell]) * slopes[knot, cell], zero), gap)
