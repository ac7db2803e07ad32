"""A forecast distribution, held as the chance of reaching each of a series of amounts.

Every probability, mean, best value and member of a station model is read off this one curve, so they
agree with each other. Between levels the log-odds are linear in the logarithm of the amount.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

# In mm and mm/h. Less than the first level is a trace, and counts as dry.
LEVELS = {
    "total": np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 80, 160]),
    "peak": np.array([0.1, 0.5, 2, 4, 8, 16, 32, 64, 128, 256]),
}
UNITS = {"total": "mm", "peak": "mm/h"}
_SURE = 1e-9
# Above the top level the log-odds fall by 4 for each factor e, for so many such factors.
_TAIL_SLOPE, _TAIL_LENGTH = 4.0, 12.0
_POINTS_FOR_MEAN = 96


def log_odds(chances: ArrayLike) -> np.ndarray:
    bounded = np.clip(np.asarray(chances, np.float64), _SURE, 1 - _SURE)
    return np.log(bounded) - np.log1p(-bounded)


def from_log_odds(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(odds, -700, 700)))


def interpolate(values: np.ndarray, known: np.ndarray, wanted: ArrayLike, *, axis: int) -> np.ndarray:
    """Linear in the logarithm of the position along one axis, and constant beyond its ends."""
    position = np.interp(np.log(wanted), np.log(known), np.arange(len(known)))
    below = position.astype(int)
    share = (position - below).reshape(-1, *(1,) * (values.ndim - 1 - axis % values.ndim))
    above = np.minimum(below + 1, len(known) - 1)
    lower = values.take(below, axis)
    return lower + share * (values.take(above, axis) - lower)


@dataclass(frozen=True)
class Distribution:
    levels: np.ndarray
    odds: np.ndarray
    """Log-odds of reaching each level, (..., level), never rising along the last axis."""

    @classmethod
    def of(cls, quantity: str, odds: np.ndarray) -> Self:
        falling = np.minimum.accumulate(odds, axis=-1)
        tail = falling[..., -1:] - _TAIL_SLOPE * _TAIL_LENGTH
        levels = LEVELS[quantity]
        return cls(np.append(levels, levels[-1] * np.exp(_TAIL_LENGTH)), np.concatenate([falling, tail], -1))

    def odds_of(self, amounts: ArrayLike) -> np.ndarray:
        """(..., amount)"""
        return interpolate(self.odds, self.levels, amounts, axis=-1)

    def probability(self, thresholds: ArrayLike) -> np.ndarray:
        """(threshold, ...)"""
        return np.moveaxis(from_log_odds(self.odds_of(thresholds)), -1, 0)

    def mean(self) -> np.ndarray:
        """The area under the curve of chances."""
        edges = np.append(0, np.geomspace(self.levels[0], 4 * self.levels[-2], _POINTS_FOR_MEAN))
        return (from_log_odds(self.odds_of((edges[1:] + edges[:-1]) / 2)) * np.diff(edges)).sum(axis=-1)

    def amount_at(self, thresholds: np.ndarray) -> np.ndarray:
        """The amount at which the chance first falls below a threshold: one for each level, or for all."""
        limits = log_odds(thresholds)
        if limits.shape[-1] > 1:
            limits = np.concatenate([limits, limits[..., -1:]], axis=-1)
        margins = self.odds - limits
        passed = (margins < 0).argmax(axis=-1)
        last = np.maximum(passed - 1, 0)
        above, below = (np.take_along_axis(margins, k[..., None], -1)[..., 0] for k in (last, last + 1))
        share = np.divide(above, above - below, out=np.zeros_like(above), where=passed > 0)
        return np.where(
            passed > 0, self.levels[last] * (self.levels[last + 1] / self.levels[last]) ** share, 0
        )
