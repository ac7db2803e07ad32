"""The local climate as predictors, and the first guess that a portable model's trees correct."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

import numpy as np

from rainahead.data.climate import HEAVY_MM, SOON
from rainahead.models.station.distribution import from_log_odds

CLIMATE = timedelta(days=90)
# A middling climate: the share of wet hours; of those, the shares that follow a wet one, that lie in the
# coming hours of the day and that have heavy rain; and the share of an hour's rain that goes on.
_USUAL = {"wet": 0.07, "wet_again": 0.6, "wet_soon": len(SOON) / 24, "mm_again": 0.35}
_USUAL |= {f"over_{mm}": share for mm, share in zip(HEAVY_MM, (0.22, 0.06, 0.02), strict=True)}
_USUAL_LOG_MM = -0.1
# An hour's highest rate over its mean is about the number of its steps to this power.
_USUAL_PEAKING = 0.55
# How much record the middling climate is worth.
_PRIOR_HOURS, _PRIOR_WET_HOURS, _PRIOR_MM = 240, 20, 30
_RECENT_RAIN = ("rain:now", "rain:mean_60", "rain:mean_360")
_RIDGE, _NEWTON_STEPS = 10.0, 12


def climate_features(counts: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Logarithms of the ratio to a middling climate. They start at 0, and move as the record grows."""
    wet, mm = counts["wet"], counts["mm"]

    def against_usual(name: str, total: np.ndarray, prior: float, usual: float | np.ndarray) -> np.ndarray:
        return np.log((counts[name] / usual + prior) / (total + prior))

    totals = {"wet": (counts["hours"], _PRIOR_HOURS), "mm_again": (mm, _PRIOR_MM)}
    for name, usual in _USUAL.items():
        yield name, against_usual(name, *totals.get(name, (wet, _PRIOR_WET_HOURS)), usual)
    yield "intensity", (counts["log_mm"] - _USUAL_LOG_MM * wet) / (wet + _PRIOR_WET_HOURS)
    yield (
        "peaking",
        against_usual(
            "peak_mmh",
            mm,
            _PRIOR_MM,
            np.maximum(counts["steps"] / np.maximum(counts["hours"], 1), 1) ** _USUAL_PEAKING,
        ),
    )


def climate_terms(table: np.ndarray, features: Sequence[str]) -> np.ndarray:
    """(case, term) of the first guess, from (case, feature). The climate counts apart while it rains.

    Trees cannot reach beyond the climates that they met, and tell those apart by any other feature. A linear
    guess can, and leaves them nothing to gain by that.
    """

    def columns(names: Sequence[str]) -> np.ndarray:
        return np.nan_to_num(table[:, [features.index(name) for name in names if name in features]])

    climate = columns([name for name in features if name.startswith("climate:")])
    rain = np.log1p(columns(_RECENT_RAIN))
    is_wet = rain[:, :1] > 0
    step = np.log(columns(["step"]) / 15).sum(axis=1, keepdims=True)  # 0 if all cases had one step
    return np.hstack(
        [
            np.ones_like(is_wet),
            is_wet,
            rain,
            step * is_wet,
            step * rain[:, :1],
            climate * is_wet,
            climate * ~is_wet,
        ]
    )


def fit_first_guess(terms: np.ndarray, odds: float, events: np.ndarray, weights: np.ndarray) -> list[float]:
    """The weights of the terms that best correct these log-odds: a ridge logistic regression."""
    effects, ridge = np.zeros(terms.shape[1]), _RIDGE * np.eye(terms.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = from_log_odds(odds + terms @ effects)
        curvature = (terms.T * (weights * chances * (1 - chances))) @ terms + ridge
        change = np.linalg.solve(curvature, terms.T @ (weights * (events - chances)) - ridge @ effects)
        effects += change / max(1, np.abs(change).max())
    return effects.round(5).tolist()
