"""Each cell's distribution of rain.

The network gives the logit of reaching each of a few rates, the knots. Between them the logit is linear
in the logarithm of the rate, so any probability and any quantile follow in closed form.
"""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from rainahead.data.background import KNOTS_MMH

LOG_KNOTS = np.log(np.array(KNOTS_MMH, np.float32))
LEAST_FALL = 1e-4
_KNOTS = len(KNOTS_MMH)
# A rate is best drawn from about the chance that equals its CSI, which is lower for heavier rain.
_DRAWN_FROM = np.array([0.45, 0.42, 0.38, 0.31, 0.23, 0.16, 0.11, 0.11], np.float32)[:, None, None]
_DRY_SLOPE = 0.25


def probability(logits: np.ndarray, threshold_mmh: float, out: np.ndarray) -> None:
    """The chance of at least this rate, from logits (..., knot, y, x). Below the first knot, all is dry."""
    level = max(np.log(np.float32(threshold_mmh)), LOG_KNOTS[0])
    below = min(int(np.searchsorted(LOG_KNOTS, level, side="right")) - 1, _KNOTS - 2)
    share = np.float32((level - LOG_KNOTS[below]) / (LOG_KNOTS[below + 1] - LOG_KNOTS[below]))
    lower, upper = logits[..., below, :, :], logits[..., below + 1, :, :]
    if share == 0:
        chance_of(lower, out)
        return
    # All in place: on a continental grid, fresh memory costs more than the arithmetic.
    np.subtract(upper, lower, out=out)
    np.minimum(out, 0, out=out)
    out *= share
    out += lower
    chance_of(out, out)


def chance_of(logits: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    odds = np.negative(logits, out=out)
    with np.errstate(over="ignore"):
        np.exp(odds, out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds)


def log_rates(logits: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """Of the rates at which the logits (knot, ...) fall to `reached`, and at least of the first knot."""
    logs, gained = np.full_like(reached, LOG_KNOTS[0]), np.empty_like(reached)
    for upper, lower, gap in zip(logits, logits[1:], np.diff(LOG_KNOTS), strict=False):
        np.subtract(upper, reached, out=gained)
        gained *= gap / np.maximum(upper - lower, LEAST_FALL)
        logs += gained.clip(0, gap, out=gained)
    return logs


def best_guess(logits: np.ndarray) -> np.ndarray:
    """The highest rate that is likely enough to be drawn. Below the first knot, it only ranks the cells."""
    margins = logits - np.log(_DRAWN_FROM / (1 - _DRAWN_FROM))
    passed = np.count_nonzero(margins.max(axis=(1, 2)) > 0)
    logs = log_rates(margins[: passed + 1], np.zeros_like(margins[0]))
    logs += _DRY_SLOPE * np.minimum(margins[0], 0)
    return cv2.exp(logs, logs)


def chances_between_knots(logits: np.ndarray, per_gap: int) -> Iterator[np.ndarray]:
    """The chances of the knots, and of rates that split each gap evenly in the logarithm."""
    for lower, upper in itertools.pairwise(map(np.ascontiguousarray, logits)):
        fall = upper - lower
        for part in range(per_gap):
            yield chance_of(lower + fall * (part / per_gap))
    yield chance_of(logits[-1])
