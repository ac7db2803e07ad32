"""Probabilities that come true as often as they say, and the cut that turns them into yes or no."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat

from rainahead.runtime.options import Options

_SMALLEST = 1e-7


def fit_cut(probabilities: np.ndarray, events: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The cut for which `probabilities >= cut` has the best CSI. Without any event it is 0.5."""
    chance, happened, weight = _known(probabilities, events, weights)
    if not (weight @ happened) > 0:
        return 0.5
    levels, level = np.unique(chance, return_inverse=True)
    hits = np.bincount(level, weight * happened)[::-1].cumsum()[::-1]
    false_alarms = np.bincount(level, weight * (1 - happened))[::-1].cumsum()[::-1]
    best = int(np.argmax(hits / (hits[0] + false_alarms)))
    # Halfway to the next level down, so that rounding cannot move a case across the cut.
    return float(levels[best] + (levels[best - 1] if best else 0)) / 2


class Calibration(Options):
    """Beta calibration (Kull et al. 2017): a rising curve of three numbers, by default the identity.

    Store it with `model_dump()`, and get it back with `Calibration(**numbers)`.
    """

    low: PositiveFloat = 1.0
    high: PositiveFloat = 1.0
    shift: float = 0.0

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        odds = np.tensordot([self.low, self.high, self.shift], _terms(probabilities), axes=1)
        return ((1 + np.tanh(odds / 2)) / 2).astype(np.float32)

    @classmethod
    def fit(
        cls,
        probabilities: np.ndarray,
        events: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        caution: float = 5.0,
    ) -> Self:
        """Maximise the likelihood. `caution` holds the curve near the identity where events are few."""
        from scipy.optimize import minimize
        from scipy.special import expit

        chance, happened, weight = _known(probabilities, events, weights)
        if not weight.sum() > 0:
            return cls()
        terms, identity, weight = _terms(chance), np.array([1.0, 1.0, 0.0]), weight / weight.mean()

        def loss_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            odds, away = numbers @ terms, numbers - identity
            loss = weight @ (np.logaddexp(0, odds) - happened * odds) + caution * (away @ away) / 2
            return loss, terms @ (weight * (expit(odds) - happened)) + caution * away

        bounds = [(0.01, None), (0.01, None), (None, None)]
        low, high, shift = minimize(loss_and_gradient, identity, jac=True, bounds=bounds).x.tolist()
        return cls(low=low, high=high, shift=shift)


def _terms(probabilities: np.ndarray) -> np.ndarray:
    chance = np.clip(np.asarray(probabilities, np.float64), _SMALLEST, 1 - _SMALLEST)
    return np.stack([np.log(chance), -np.log1p(-chance), np.ones_like(chance)])


def _known(
    probabilities: np.ndarray, events: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    columns = np.broadcast_arrays(probabilities, events, 1.0 if weights is None else weights)
    table = np.stack([column.ravel() for column in columns], dtype=np.float64)
    return tuple(table[:, np.isfinite(table).all(axis=0)])
