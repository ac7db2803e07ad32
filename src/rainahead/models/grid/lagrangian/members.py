"""From noise to members: each cell takes the rate at which its logits fall to its noise.

This is the fast way, for forecasts. `member_scores.differentiable_members` gives the same, for fitting.
"""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from rainahead.models.grid.lagrangian.distribution import log_rates
from rainahead.models.grid.lagrangian.fields import Array, library_of
from rainahead.models.grid.lagrangian.noise import FIELDS, Draw
from rainahead.runtime.threads import in_threads

# The logit of a chance of 1 in 1,000. With the rare end drawn in, a member would rain there once in 2,000.
SURELY_DRY = -7.0
# Enough to make NumPy's calls cheap, and few enough to stay in the cache.
CELLS_AT_ONCE, _MEMBERS_AT_ONCE = 2**14, 10
# The logit of the normal distribution function, to 1.4e-4 in probability (Page 1977).
_LINEAR, _CUBIC = 1.5976, 0.070566
# Rare rain comes in fewer and larger lots than normal noise makes. So beyond a chance of 1%, the noise grows
# at a lower rate, which was chosen to make the chances of "anywhere in the area" reliable.
_RARE, _TAIL = -4.6, 0.8


def draw_members(logits: np.ndarray, noise: Draw, out: np.ndarray) -> None:
    """Fill out (member, y, x) from logits (knot, y, x), which like the noise may cover a larger grid."""
    (rows, columns), width = out.shape[1:], logits.shape[2]
    may_rain, draw = logits[0, :rows, :columns] > SURELY_DRY, Drawing(logits, noise)
    wet_so_far = np.count_nonzero(may_rain, axis=1).cumsum() // CELLS_AT_ONCE
    tops = [0, *np.flatnonzero(np.diff(wet_so_far)) + 1, rows]

    def fill(band: slice) -> None:
        down, across = np.nonzero(may_rain[band])
        out[:, band] = 0
        for members, wet, rates in draw.at((down + band.start) * width + across):
            places = (down * columns + across)[wet]
            for whole, own in zip(out[members, band], rates, strict=True):
                whole.reshape(-1, copy=False)[places] = own  # a third of the time of `put`

    in_threads(fill, [slice(*ends) for ends in itertools.pairwise(tops)])


class Drawing:
    """Of one step, from logits (knot, y, x)."""

    def __init__(self, logits: np.ndarray, noise: Draw) -> None:
        self.logits, self.noise = logits.reshape(len(logits), -1), noise
        # With the fields of a place side by side, one look-up reads them all. Twice over, none wraps.
        self._fields = np.tile(cv2.merge(list(noise.fields)).view(np.complex128).ravel(), 2)

    def at(self, cells: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Some members at a time, which of these flat positions they wet, and their rates there."""
        if not len(cells):
            return
        noise, logits = self.noise, self.logits.take(cells, axis=1)
        places = (noise.places.take(cells) & (noise.fields.shape[1] - 1)).astype(np.intp)
        *weights, of_whole = noise.weights.reshape(FIELDS + 1, -1).take(cells, axis=1)
        # The real part of (a + ib)(v - iw) is av + bw, which halves the slow sum along the short axis.
        conjugates, read = cv2.merge(weights).view(np.complex64).conj().ravel(), np.empty(len(cells), complex)
        pairs = read.view(np.complex64)
        for first in range(0, len(noise.offsets), _MEMBERS_AT_ONCE):
            members = slice(first, first + _MEMBERS_AT_ONCE)
            normal = np.empty((len(noise.offsets[members]), len(cells)), np.float32)
            for offset, own in zip(noise.offsets[members], normal, strict=True):
                self._fields[offset:].take(places, out=read, mode="wrap")
                pairs *= conjugates
                np.add(pairs.real[::2], pairs.real[1::2], out=own)
            normal += noise.wholes[members, None] * of_whole
            # Only the cells that some member wets are worked out, and only up to the highest knot passed.
            is_passed = logits[:-1] >= as_logit(normal.min(axis=0))
            if len(wet := np.flatnonzero(is_passed[0])):
                passed = logits[: np.count_nonzero(is_passed.any(axis=1)) + 1].take(wet, axis=1)
                yield members, wet, _rates(passed, as_logit(normal.take(wet, axis=1, mode="wrap")))


def as_logit(normal: Array) -> Array:
    """Standard normal noise as the logit of its chance, with the rare end drawn in."""
    drawn = _CUBIC * normal**2
    drawn += _LINEAR
    drawn *= normal
    drawn_in = _TAIL * drawn
    drawn_in += _RARE * (1 - _TAIL)
    return library_of(drawn).maximum(drawn, drawn_in)


def _rates(logits: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    logs = log_rates(logits, drawn)
    rates = cv2.exp(logs, logs)
    rates *= logits[0] >= drawn
    return rates
