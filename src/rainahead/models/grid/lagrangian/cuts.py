"""From probabilities to the single best map: at which probability a rate is drawn.

The cut with the best CSI is CSI / (1 + CSI), so it is low for scattered showers and high for a front.
A forecast's own probabilities tell which it is; the cuts fitted on validation steady that estimate.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH
from rainahead.runtime.options import Options
from rainahead.scores.calibration import fit_cut

LEAD_MINUTES = np.array([5, 15, 30, 60, 120, 180, 360])
_LEAST_EVENTS = 500
_MOST_CELLS = 2**15
_ROUNDS = 3
_OWN_WEIGHT = 0.95
# Per knot. A long shot at heavy rain is worth drawing. One at drizzle would only smear a dry map, and one
# at a cloudburst would put rates on it that are far above any observed.
_LOWEST_CUTS = (0.2, 0.15, 0.1, 0.06, 0.05, 0.2, 0.45, 0.5)
# On a grid of this many cells, one forecast tells as much about the weather as the fitted cuts do.
_TELLING_CELLS = 3000


class Cuts(Options):
    fitted: tuple[tuple[float, ...], ...] = ((0.3,) * len(KNOTS_MMH),) * len(LEAD_MINUTES)
    """Per lead and knot."""

    def for_forecast(self, logits: np.ndarray, lead_minutes: float) -> np.ndarray:
        """The cut of each knot, for logits (knot, y, x)."""
        leads = np.log(LEAD_MINUTES)
        fitted = np.array(
            [np.interp(np.log(lead_minutes), leads, cuts) for cuts in zip(*self.fitted, strict=True)]
        )
        stride = int(np.ceil(np.sqrt(logits[0].size / _MOST_CELLS)))
        chances = (1 + np.tanh(logits[:, ::stride, ::stride].reshape(len(logits), -1) / 2)) / 2
        events, cuts = chances.sum(axis=1), fitted
        weight = _OWN_WEIGHT * logits[0].size / (logits[0].size + _TELLING_CELLS)
        for _ in range(_ROUNDS):
            drawn = chances >= cuts[:, None].astype(np.float32)
            own = (chances * drawn).sum(axis=1) / (events + np.count_nonzero(drawn, axis=1) + 1e-6)
            cuts = np.maximum(weight * own + (1 - weight) * fitted, _LOWEST_CUTS)
        return cuts

    def refitted(self, cases: Mapping[int, Sequence[np.ndarray]]) -> "Cuts":
        """From chances and events, both (knot, cell), per position in LEAD_MINUTES, where enough."""
        fitted = np.array(self.fitted)
        for lead, (chances, events) in cases.items():
            for knot in np.flatnonzero(events.sum(axis=1) >= _LEAST_EVENTS):
                fitted[lead, knot] = np.clip(fit_cut(chances[knot].round(2), events[knot]), 0.1, 0.55)
        return self.model_copy(update={"fitted": tuple(map(tuple, fitted.round(3).tolist()))})


def nearest_lead(minutes: np.ndarray) -> np.ndarray:
    return np.abs(np.log(minutes[..., None] / LEAD_MINUTES)).argmin(axis=-1)
