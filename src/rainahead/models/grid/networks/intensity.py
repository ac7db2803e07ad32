"""Undoes a network's flattening of rain, by rising curves fitted on validation, one for each lead.

A network trained on the MSE of log1p gives neither the expected rain nor enough heavy rain.
"""

from typing import Self

import numpy as np

from rainahead.runtime.options import Options
from rainahead.scores.events import reaches

_LEVELS = np.array([0.02, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64])
_LEAST_CELLS = 100
# A few storms in validation must not teach a wild factor.
_LARGEST_FACTOR = 4.0


class Curve(Options):
    """Straight between its points and through zero; proportional beyond the last. By default the identity."""

    raw: tuple[float, ...] = (1.0,)
    corrected: tuple[float, ...] = (1.0,)

    def __call__(self, rain: np.ndarray) -> np.ndarray:
        far = 1e6
        raw, corrected = ((0, *points, far * points[-1]) for points in (self.raw, self.corrected))
        return np.interp(rain, raw, corrected).astype(np.float32)

    @classmethod
    def through(cls, raw: np.ndarray, corrected: np.ndarray) -> Self:
        raw, first = np.unique(raw, return_index=True)
        raw, corrected = raw[raw > 0], corrected[first][raw > 0]
        corrected = np.maximum.accumulate(np.minimum(corrected, _LARGEST_FACTOR * raw))
        return cls(raw=tuple(raw.tolist()), corrected=tuple(corrected.tolist())) if raw.size else cls()


class Correction(Options):
    best: Curve = Curve()
    """Makes each intensity as frequent as it was observed."""
    mean: Curve = Curve()
    """Gives the mean of what was observed after such a forecast."""

    @classmethod
    def fit(cls, predicted: np.ndarray, observed: np.ndarray) -> Self:
        is_known = np.isfinite(predicted) & np.isfinite(observed)
        order = np.argsort(-predicted[is_known])
        predicted, observed = predicted[is_known][order], observed[is_known][order]
        counts = np.array([np.count_nonzero(reaches(observed, level)) for level in _LEVELS])
        is_common = counts >= _LEAST_CELLS
        if not is_common.any():
            return cls()
        # From the heaviest forecasts down, each group ends three times as far down as the one before.
        edges = np.unique(np.minimum([0, *(4 * _LEAST_CELLS * 3 ** np.arange(16))], len(predicted)))
        means = [
            np.add.reduceat(values, edges[:-1], dtype=np.float64) / np.diff(edges)
            for values in (predicted, observed)
        ]
        return cls(
            best=Curve.through(predicted[counts[is_common] - 1], _LEVELS[is_common]),
            mean=Curve.through(*means),
        )
