"""From a weather model's rain to chances, by a logistic regression on what the radar then saw.

The predictors are the model's rain smoothed over several distances. So the fit finds the scales at which
the model has been right and takes out its bias, and a model that has been wrong comes to say nothing.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

SCALES_KM = (0.0, 8.0, 24.0, 64.0)
_LITTLE_RAIN = 0.05
# Rain hangs together over about this area and time, so the blocks within count as one observation.
_INDEPENDENT_KM2_HOURS = 40.0**2 * 2
# Until the radar has shown otherwise, a model is taken to be fair: this many observations are made up, in
# which it is dry or wet on all scales, and rain is then so much less or more frequent than in the climate.
_PRIOR_COUNTS, _PRIOR_PREDICTORS, _PRIOR_FACTORS = np.array([34, 6]), np.array([0, 2.4]), np.array([0.5, 3.8])
_RIDGE = np.array([4.0, 2.0, 1.0, 1.0])
_KNOT_WEIGHT = 1 / 3  # the knots tell much the same story
_SURE_SKILL = 0.4
_MOST_SAMPLES = 12_000


def predictors_of(field: np.ndarray, block_km: float) -> np.ndarray:
    """(scale, y, x) from a field of `ModelRain`. They are NaN where it is."""
    is_known = ~np.isnan(field)
    both = np.stack([np.nan_to_num(field), is_known], axis=-1, dtype=np.float32)
    smooth = [cv2.stackBlur(both, (2 * round(2.4 * km / block_km) + 1,) * 2) for km in SCALES_KM]
    means = np.stack([sums[..., 0].clip(0) / sums[..., 1].clip(1e-6) for sums in smooth])
    return np.where(is_known, np.log1p(means / np.float32(_LITTLE_RAIN)), np.float32(np.nan))


@dataclass(frozen=True)
class Calibration:
    slopes: np.ndarray
    """Per scale."""
    highest: float
    """The strongest signal that the fit has met. Beyond it the model is untried, and counts half."""
    offsets: np.ndarray
    """Per knot, to add to the climate's logits."""
    skill: float
    """The share of the variance of wet or dry that it explains."""
    explained: float
    """The same without the observations that were made up; NaN if no rain was seen."""

    @classmethod
    def fit(
        cls, predictors: np.ndarray, events: np.ndarray, km2_hours: np.ndarray, climate: np.ndarray
    ) -> Self:
        """From samples (sample, scale) and (sample, knot), each of which stands for so much area and time."""
        stride = len(events) // _MOST_SAMPLES + 1
        counts = km2_hours[::stride] * stride / _INDEPENDENT_KM2_HOURS
        x = np.concatenate([predictors[::stride], np.repeat(_PRIOR_PREDICTORS[:, None], len(SCALES_KM), 1)])
        y = np.concatenate(
            [events[::stride], np.minimum(_PRIOR_FACTORS[:, None] * climate, (1 + climate) / 2)]
        )
        weights = np.concatenate([counts, _PRIOR_COUNTS])
        base = logit(weights @ y / weights.sum())
        slopes, intercepts = _regress(x, y, weights * _KNOT_WEIGHT, base)
        chances = expit(x @ slopes + intercepts[2])
        skill = _explained(chances, y[:, 2], weights)
        # A model without skill leaves the climate as it is. One with skill is as sure as it has been.
        offsets = intercepts - base + np.clip(skill / _SURE_SKILL, 0, 1) * (base - logit(climate))
        real = slice(len(counts))
        return cls(
            slopes.astype("f4"),
            float(max(np.quantile(x @ slopes, 0.995), x[-1] @ slopes)),
            offsets.astype("f4"),
            max(skill, 0),
            _explained(chances[real], y[real, 2], counts),
        )

    def signal(self, predictors: np.ndarray) -> np.ndarray:
        signal = np.tensordot(self.slopes, predictors, 1)
        return np.minimum(signal, (signal + self.highest) / 2)


def _regress(x: np.ndarray, y: np.ndarray, weights: np.ndarray, base: np.ndarray) -> list[np.ndarray]:
    """Slopes that are not negative and that all knots share, and an intercept for each knot."""
    scales, centre = x.shape[1], weights @ x / weights.sum()
    # In units of their standard errors, the parameters need few iterations.
    information = weights.sum() * expit(base) * expit(-base)
    units = np.concatenate([np.full(scales, information.sum() + 1), information]) ** -0.5
    x, y, weights = (values.astype(np.float32) for values in (x - centre, y.T, weights))

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, shifts = np.split(scaled * units, [scales])
        logits = (base + shifts).astype(np.float32)[:, None] + x @ slopes.astype(np.float32)
        odds = np.exp(logits.clip(max=60))
        errors = (odds / (1 + odds) - y) * weights
        value = ((np.log1p(odds) - y * logits) * weights).sum(dtype=np.float64) + _RIDGE @ slopes**2 / 2
        return value, np.concatenate([errors.sum(axis=0) @ x + _RIDGE * slopes, errors.sum(axis=1)]) * units

    bounds = [(0, None)] * scales + [(None, None)] * len(base)
    found = minimize(loss, np.zeros(len(units)), jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5).x
    slopes, shifts = np.split(found * units, [scales])
    return [slopes, base + shifts - centre @ slopes]


def _explained(chances: np.ndarray, events: np.ndarray, weights: np.ndarray) -> float:
    """The Brier skill against the sample's own frequency. `events` are shares of their blocks."""
    if not 0 < (wet := weights @ events) < weights.sum():
        return np.nan
    errors = weights @ (chances**2 + events * (1 - 2 * chances))
    return float(1 - errors / (wet * (1 - wet / weights.sum())))
