"""From the network's outlook to the climate's, and a weather model's word added to both.

All happens on the logits, so the map, the chances and the members follow from one distribution.
"""

import math

import cv2
import numpy as np
from scipy.special import logit

from rainahead.data.background import KNOTS_MMH, RECENT_FROM, USUAL_FREQUENCY, Background, Guidance
from rainahead.models.grid.lagrangian.distribution import LOG_KNOTS

FADE_FROM_MINUTES, LAST_MINUTES = 60, 360
"""The network is taken at its word up to the first, and was not trained beyond the last."""
# Fitted on held-out days: the lead at which the network has half the weight grows with the root of the
# distance that it overlooks, from 2.4 hours for a city's radar to 6.3 hours.
_HALF_MINUTES_PER_ROOT_KM, _WIDEST_KM, _FADE_POWER = 21.0, 320.0, 2.5
_MODEL_JOINS_MINUTES = 40
_LIGHT, _HEAVY = KNOTS_MMH.index(0.5), KNOTS_MMH.index(8.0)
_LEAST_SPREAD = 0.15
# The mean is the integral of the chances over the rate, here by trapezoids in its logarithm.
_MEAN_WEIGHTS = (np.array(KNOTS_MMH) * np.gradient(LOG_KNOTS)).astype(np.float32)


class Blend:
    """Of one case. `seen_km` is the side of a square as large as the radar's coverage."""

    def __init__(self, background: Background | None, *, fades: bool, seen_km: float, pooled: int) -> None:
        self.background = background or Background(USUAL_FREQUENCY)
        self.fades, self.pooled = fades, pooled
        half = _HALF_MINUTES_PER_ROOT_KM * math.sqrt(min(_WIDEST_KM, seen_km))
        self.fade_minutes = max(half - FADE_FROM_MINUTES, FADE_FROM_MINUTES / 2)

    def apply(self, minutes: float, logits: np.ndarray, mean: np.ndarray, unknown: np.ndarray) -> None:
        """Change one lead's `logits` (knot, y, x), `mean` and `unknown` (y, x) in place."""
        late = max(minutes - FADE_FROM_MINUTES, 0) * self.fades
        trust = np.float32(1 / (1 + (late / self.fade_minutes) ** _FADE_POWER))
        guidance = self.background.guidance
        if trust == 1 and guidance is None:
            return
        recent = np.clip(minutes * 60 / RECENT_FROM.total_seconds() - 1, 0, 1)
        frequency = USUAL_FREQUENCY + np.float32(recent) * (self.background.frequency - USUAL_FREQUENCY)
        climate = logit(frequency).astype(np.float32)[:, None, None]
        ratio = mean / _integral(logits)
        if guidance and unknown.any():
            trust = trust * (2 * cv2.blur((~unknown).astype(np.float32), (9, 9)) - 1).clip(0) * ~unknown
        logits -= climate
        logits *= trust
        logits += climate
        if guidance:
            signal, cover = self._guidance_at(guidance, minutes, mean.shape)
            unknown &= cover == 0
            # What the model says about the present, the radar has already seen.
            cover *= 1 - trust * np.float32(math.exp(-minutes / _MODEL_JOINS_MINUTES))
            _combine(logits, climate, guidance.offsets[:, None, None], signal, cover)
        np.multiply(_integral(logits), ratio**trust, out=mean)

    def _guidance_at(self, guidance: Guidance, minutes: float, shape: tuple[int, ...]) -> np.ndarray:
        """([signal, cover], y, x) on the network's cells."""
        place = np.interp(minutes, guidance.minutes, np.arange(len(guidance.minutes)))
        around, later = [math.floor(place), math.ceil(place)], place % 1
        cover = guidance.cover[around] * np.float32([1 - later, later])[:, None, None]
        fields = (guidance.signal[around] * cover).sum(axis=0), cover.sum(axis=0)
        scale = guidance.block / self.pooled
        to_blocks = np.array([[1 / scale, 0, 0.5 / scale - 0.5], [0, 1 / scale, 0.5 / scale - 0.5]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        signal, weight = (
            cv2.warpAffine(field, to_blocks, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
            for field in fields
        )
        return np.stack([signal / weight.clip(1e-6), weight])


def _combine(
    logits: np.ndarray, climate: np.ndarray, offsets: np.ndarray, signal: np.ndarray, cover: np.ndarray
) -> None:
    """Bayes' rule for two forecasts of one normal variable whose errors are independent, in place.

    Each forecast's spread, as a share of the climate's, shows in how fast its logits fall with the rate.
    """
    fall = climate[_LIGHT] - climate[_HEAVY]
    own = ((logits[_LIGHT] - logits[_HEAVY]) / fall).clip(1, 1 / _LEAST_SPREAD)
    theirs = 1 + cover * ((offsets[_LIGHT] - offsets[_HEAVY]) / fall).clip(0)
    spread = 1 / np.sqrt(own**2 + theirs**2 - 1)
    of_own, of_climate, of_model = spread * own, spread * (theirs - 1), spread * theirs * cover
    # The climate's share keeps the logits where they were when the model adds nothing.
    for knot, values in enumerate(logits):
        values *= of_own
        values += of_climate * climate[knot] + of_model * (signal + offsets[knot])
        np.minimum(values, logits[max(knot - 1, 0)], out=values)


def _integral(logits: np.ndarray) -> np.ndarray:
    odds_against = np.exp(np.negative(logits).clip(max=60))
    odds_against += 1
    return np.tensordot(_MEAN_WEIGHTS, np.reciprocal(odds_against, out=odds_against), 1)
