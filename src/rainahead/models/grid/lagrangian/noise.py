"""The noise behind the members: the part of the coming rain that cannot be known.

It starts from nothing and takes on the spectrum of the latest rain, each wavelength as fast as features
of that size live and die. One periodic field serves all members, each reading it at a random offset,
and each cell reads it where its rain comes from, so the noise moves with the flow.
"""

import cv2
import numpy as np
from numpy import fft

_USUAL_SLOPE = 2.8
_BANDS_PER_OCTAVE = 2
# Features live for 3.5 minutes at a wavelength of 1 km, half an hour at 20 km and two hours at 100 km.
_LIFETIME_MINUTES = 3.5
_LIFETIME_EXPONENT = 0.75


class Noise:
    def __init__(
        self,
        latest_rain: np.ndarray,
        *,
        members: int,
        step_minutes: float,
        cell_km: float,
        seed: list[int],
    ) -> None:
        self.size = int(np.clip(2 ** np.ceil(np.log2(2 * max(latest_rain.shape))), 128, 512))
        self._random, placing = np.random.default_rng(seed).spawn(2)
        self.offsets = placing.integers(self.size**2, size=members).astype(np.int32)
        frequency = np.maximum(_frequencies(self.size, self.size), 1 / self.size)
        self._amplitude = np.sqrt(_spectrum_like(latest_rain, frequency)).astype(np.float32)
        self._amplitude[0, 0] = 0
        lifetime = _LIFETIME_MINUTES * (cell_km / frequency) ** _LIFETIME_EXPONENT
        self._kept = np.exp(-step_minutes / lifetime).astype(np.float32)[..., None]
        self._renewed = np.sqrt(1 - self._kept**2) * self._amplitude[..., None]
        self._waves = np.zeros((*frequency.shape, 2), np.float32)
        self._step = 0

    def at(self, step: int) -> np.ndarray:
        """The flat field after so many steps, as standard logistic values. Steps must not go back."""
        for _ in range(self._step, step):
            fresh = self._random.standard_normal(self._waves.shape, np.float32)
            self._waves = self._kept * self._waves + self._renewed * fresh
        self._step = step
        normal = fft.irfft2(self._waves.view(np.complex64)[..., 0]).ravel()
        normal /= normal.std()
        # The logit of the normal distribution function, to 1.4e-4 in probability (Page 1977).
        return normal * (1.5976 + 0.070566 * normal * normal)

    def places(self, shift: np.ndarray) -> np.ndarray:
        """Where each cell reads the field, given its shift ([rightward, downward], y, x) to its origin."""
        across, down = np.rint(shift).astype(np.int32)
        rows, columns = (np.arange(size, dtype=np.int32) for size in across.shape)
        return ((down + rows[:, None]) * np.int32(self.size) + (across + columns)).ravel()


def _spectrum_like(rain: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """Power of log rain at these frequencies; products differ most at the small scales."""
    usual = _usual_spectrum(frequency)
    field = np.log1p(np.fmax(_wettest_part(rain), 0) * np.float32(2))
    if min(field.shape) < 12 or np.count_nonzero(field > 0.2) < 30 or field.std() < 1e-3:
        return usual
    window = np.sqrt(np.outer(*(np.hanning(size + 2)[1:-1] for size in field.shape))).astype(np.float32)
    power = np.abs(fft.rfft2((field - field.mean()) * window)) ** 2
    own = _frequencies(*field.shape)
    # The longest waves are too few to measure; they follow the usual slope.
    is_measured = (own >= 4 / max(field.shape)) & (own <= 0.5)
    own, power = own[is_measured], power[is_measured]
    band = np.round(-_BANDS_PER_OCTAVE * np.log2(own)).astype(int)
    counts = np.bincount(band)
    excess = np.bincount(band, power / _usual_spectrum(own))[counts > 0] / counts[counts > 0]
    levels = np.interp(
        -_BANDS_PER_OCTAVE * np.log2(frequency), np.flatnonzero(counts), np.log(excess + 1e-12)
    )
    return usual * np.exp(levels - levels.max())


def _usual_spectrum(frequency: np.ndarray) -> np.ndarray:
    """A power law that levels off at a wavelength of 256 cells."""
    return (frequency**2 + 256.0**-2) ** (-_USUAL_SLOPE / 2)


def _wettest_part(rain: np.ndarray, size: int = 512) -> np.ndarray:
    if max(rain.shape) <= size:
        return rain
    wet = cv2.blur(
        (rain[::16, ::16] > 0.1).astype(np.float32), (size // 16, size // 16), borderType=cv2.BORDER_CONSTANT
    )
    centre = np.array(np.unravel_index(wet.argmax(), wet.shape)) * 16
    top, left = np.clip(centre - size // 2, 0, np.maximum(np.array(rain.shape) - size, 0))
    return rain[top : top + size, left : left + size]


def _frequencies(rows: int, columns: int) -> np.ndarray:
    """In cycles per cell, laid out as rfft2 gives them."""
    return np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns)).astype(np.float32)
