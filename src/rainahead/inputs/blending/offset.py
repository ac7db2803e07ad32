"""How far a weather model's rain has lately been from the radar's, in place and in time."""

from typing import NamedTuple

import cv2
import numpy as np

from rainahead.inputs.blending.model_rain import ModelRain
from rainahead.inputs.blending.recent import RecentRain

FARTHEST_KM = 80.0
_LATE_MINUTES = (-120, -60, -30, 0, 30, 60, 120)
# A larger error must fit that much better before it is believed.
_USUAL_KM, _USUAL_MINUTES = 150.0, 300.0


class Offset(NamedTuple):
    """Where the model shows what the radar saw."""

    down: int = 0
    across: int = 0
    """Both in blocks."""
    late_minutes: float = 0.0

    def undo(self, field: np.ndarray, rim: int) -> np.ndarray:
        """The radar's blocks, from a field (..., y, x) with a rim."""
        rows, columns = (side - 2 * rim for side in field.shape[-2:])
        top, left = rim + self.down, rim + self.across
        return field[..., top : top + rows, left : left + columns]


class Matches:
    """For each frame of the radar, its covariance with the model's rain at every offset."""

    def __init__(self, recent: RecentRain, model: ModelRain, rim: int) -> None:
        wetness = recent.events[..., 1:5].sum(axis=-1)
        self.sums = np.zeros((len(wetness), len(_LATE_MINUTES), 3, 2 * rim + 1, 2 * rim + 1), np.float32)
        for own, minutes, wet, seen in zip(self.sums, recent.minutes, wetness, recent.seen, strict=True):
            if not wet.any():
                continue
            anomaly = wet - seen * (wet.sum() / seen.sum())
            for sums, late in zip(own, _LATE_MINUTES, strict=True):
                field = np.log1p(2 * np.nan_to_num(model.at(minutes + late)))
                total, squares = (cv2.matchTemplate(power, seen, cv2.TM_CCORR) for power in (field, field**2))
                sums[0] = cv2.matchTemplate(field, anomaly, cv2.TM_CCORR)
                sums[1] = (squares - total**2 / seen.sum()).clip(0)
                sums[2] = np.square(anomaly).sum() * field.any()
        km = np.arange(-rim, rim + 1) * recent.block_km / _USUAL_KM
        distance = (
            np.square(np.array(_LATE_MINUTES) / _USUAL_MINUTES)[:, None, None] + km[:, None] ** 2 + km**2
        )
        self.rim, self.prior = rim, np.exp(-distance / 2)

    def best(self, weights: np.ndarray) -> Offset:
        """With these weights on the frames."""
        covariance, spread, own_spread = np.moveaxis(np.tensordot(weights, self.sums, 1), 1, 0)
        # The floor keeps a few blocks that agree by chance from winning.
        fit = self.prior * covariance / np.sqrt((spread + 0.1 * spread.max()) * own_spread.max() + 1e-9)
        if fit.max() <= 0:
            return Offset()
        late, down, across = np.unravel_index(fit.argmax(), fit.shape)
        return Offset(int(down) - self.rim, int(across) - self.rim, _LATE_MINUTES[late])
