"""Each cell's distribution of rain.

The network gives the logit of reaching each of a few rates, the knots. Between them the logit is linear
in the logarithm of the rate, so any probability and any quantile follow in closed form.
"""

import numpy as np

from rainahead.data.background import KNOTS_MMH

LOG_KNOTS = np.log(np.array(KNOTS_MMH, np.float32))
_KNOTS = len(KNOTS_MMH)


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


def chances_between_knots(logits: np.ndarray, per_gap: int) -> np.ndarray:
    """(level, y, x): the chances of the knots, and of rates that split each gap evenly in the logarithm."""
    along = (np.arange(per_gap, dtype=np.float32) / per_gap)[:, None, None]
    between = logits[:-1, None] + along * np.diff(logits, axis=0)[:, None]
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-np.concatenate([between.reshape(-1, *logits.shape[1:]), logits[-1:]])))
