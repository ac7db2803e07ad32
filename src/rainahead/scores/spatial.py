"""Statistics that look at a cell's surroundings: fractions, pooled events and the power spectrum."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import scipy.fft

from rainahead.scores.measures import WAVELENGTHS


class Neighbourhoods:
    """Observed events, counted in the square of each scale around every scored cell."""

    def __init__(self, events: Sequence[np.ndarray], scored: np.ndarray, scales: Sequence[int]) -> None:
        self.scales = scales
        self.gap = max(scales, default=0) // 2 if len(scored) > 1 else 0
        stacked = self._stack(scored)
        self.scored = None if stacked.all() else stacked
        self.observed = [
            [(counts, counts > 0, cv2.norm(counts, cv2.NORM_L2SQR)) for counts in self._counts(came)]
            for came in events
        ]

    def sums(self, warnings: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Each is (threshold, scale)."""
        sums = np.zeros((4, len(warnings), len(self.scales)))
        for row, said in enumerate(warnings):
            for column, counts in enumerate(self._counts(said)):
                observed, came, observed_squares = self.observed[row][column]
                near, area_squared = counts > 0, self.scales[column] ** 4
                sums[:, row, column] = (
                    cv2.norm(counts, observed, cv2.NORM_L2SQR) / area_squared,
                    (cv2.norm(counts, cv2.NORM_L2SQR) + observed_squares) / area_squared,
                    np.count_nonzero(near & came),
                    np.count_nonzero(near | came),
                )
        return dict(
            zip(("fraction_error", "fraction_squares", "pooled_hits", "pooled_either"), sums, strict=True)
        )

    def _stack(self, fields: np.ndarray) -> np.ndarray:
        """All cases as one image, with empty rows between them that no square can span."""
        cases, rows, columns = fields.shape
        image = np.zeros((cases, rows + self.gap, columns), np.uint8)
        image[:, :rows] = fields
        return image.reshape(-1, columns)

    def _counts(self, events: np.ndarray) -> list[np.ndarray]:
        image, counted = self._stack(events), []
        for scale in self.scales:
            depth = cv2.CV_8U if scale**2 < 256 else cv2.CV_32F
            counts = cv2.boxFilter(
                image, depth, (scale, scale), normalize=False, borderType=cv2.BORDER_CONSTANT
            )
            counted.append(counts if self.scored is None else counts * self.scored)
        return counted


class Spectrum:
    """Power summed in a ring around each of `WAVELENGTHS`. Divided by `waves`, it is a density."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.cells = shape[0] * shape[1]
        self.padded = tuple(scipy.fft.next_fast_len(size, real=True) for size in shape)
        self.rings, self.waves = _rings(*self.padded)

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        # Without its mean, a field has no step up to the zeros that pad it.
        waves = scipy.fft.rfft2(fields - fields.mean(axis=(1, 2), keepdims=True), self.padded)
        power = (np.square(waves.real) + np.square(waves.imag)).sum(axis=0)
        return np.bincount(self.rings, power.ravel(), len(WAVELENGTHS) + 1)[:-1] / self.cells


@lru_cache(maxsize=4)
def _rings(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns)).ravel()
    rings = np.rint(-2 * np.log2(np.maximum(frequency, 1e-9) * WAVELENGTHS[0])).astype(np.intp)
    rings[(rings < 0) | (rings >= len(WAVELENGTHS))] = len(WAVELENGTHS)
    return rings, np.bincount(rings, minlength=len(WAVELENGTHS) + 1)[:-1]
