"""The noise behind the members: the part of the coming rain that cannot be known.

It is a mix of four random fields, from fine and short-lived to broad and lasting, and of one value for the
whole grid. A small network sets the mix for each place and lead, from what the rain has been doing. One
periodic copy of the fields serves all members: each reads it at a random offset that moves with the flow.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rainahead.data.request import MOST_MEMBERS
from rainahead.models.grid.lagrangian.fields import Array, enlarge, library_of, window_mean

FIELDS = 4
KNOTS_SEEN = (0, 2, 3, 4)
SAMPLES_PER_SQUARE = 4
UNFITTED = {
    name: np.asarray(values, np.float32)
    for name, values in {
        "log_wavelength": np.log([2.5, 8, 28, 130]),  # in cells
        "log_steepness": np.log([2.2] * FIELDS),
        "log_lifetime": np.log([5, 12, 30, 110, 220]),  # in minutes, on cells of 1 km
        "lifetime_power": 0.4,
        "usual": [-1.8, -0.4, 0.4, 0.3, -1.5],
        "with_lead": [-0.8, -0.4, 0.0, 0.3, 0.3],
    }.items()
}
"""The parameters of the noise, as they are before `Scatter` is fitted."""
# Shear would draw the noise into streaks. So it follows the motion averaged over these many blocks: the first
# for an hour, and the second from then on.
_FLOW_BLOCKS = (9, 65)


def logits_seen(logits: Array, square: int) -> Array:
    """The few of the logits (lead, knot, y, x) from which the mix on squares of so many cells is set."""
    stride = square // SAMPLES_PER_SQUARE
    return logits[..., ::stride, ::stride][:, KNOTS_SEEN]


class Draw(NamedTuple):
    """The noise of one step. A member's value in a cell is the weighted sum of what it reads."""

    fields: Array
    """(field, place), standard normal. A cell of a member reads at its place plus the member's offset."""
    wholes: Array
    """Per member."""
    offsets: np.ndarray
    """Per member."""
    places: np.ndarray
    """(y, x)"""
    weights: Array
    """(part, y, x)"""


class Noise:
    """Of one case, whose `velocity` is (1, [rightward, downward], block row, block column).

    The `parameters` are named as in UNFITTED. Where they are tensors, a draw is differentiable in them.
    """

    def __init__(
        self,
        parameters: Mapping[str, Array],
        velocity: np.ndarray,
        *,
        block: int,
        members: int,
        step_minutes: float,
        cell_km: float,
        seed: list[int],
    ) -> None:
        self.parameters, self.block = parameters, block
        self._xp = xp = library_of(parameters["usual"])
        self.size = 256 if block * max(velocity.shape[2:]) <= 128 else 512
        self._random = np.random.default_rng(seed)
        self.offsets = self._random.integers(self.size**2, size=MOST_MEMBERS, dtype=np.int32)[:members]
        self._flows = [
            window_mean(velocity, side) / window_mean(np.ones_like(velocity), side) for side in _FLOW_BLOCKS
        ]
        self._steps_per_hour = 60 / step_minutes
        self._fresh = self._random_fields()
        lifetime = xp.exp(parameters["log_lifetime"]) * float(cell_km) ** parameters["lifetime_power"]
        self._kept = xp.exp(-step_minutes / lifetime)
        self._fields, self._wholes, self._step = xp.zeros_like(self._fresh), self._own(np.zeros(members)), 0

    def at(self, step: int, shares: Array) -> Draw:
        """After so many steps, which must not go back. `shares` are those of `Scatter` for this lead."""
        xp = self._xp
        for _ in range(self._step, step):  # it starts from nothing, as a forecast's error does
            renewed = xp.roll(self._fresh, int(self._random.integers(self.size**2)), 1)
            self._fields = renewed + self._fields * self._kept[:FIELDS, None]
            normal = self._own(self._random.standard_normal(MOST_MEMBERS, np.float32)[: len(self._wholes)])
            self._wholes = normal + self._kept[FIELDS] * self._wholes
        self._step = step
        whole_variance = (self._kept[FIELDS] ** self._own(2 * np.arange(step))).sum()
        variances = xp.concatenate([(self._fields[:, ::37] ** 2).mean(axis=1), whole_variance[None]])
        weights = enlarge(xp.sqrt(enlarge(shares[None], 2) / variances[:, None, None]), self.block)[0]
        return Draw(self._fields, self._wholes, self.offsets, self._places(step), weights)

    def _random_fields(self) -> Array:
        """Each has a flat spectrum down to its wavelength, and a power law beyond."""
        xp = self._xp
        frequency = self._own(np.hypot(np.fft.fftfreq(self.size)[:, None], np.fft.rfftfreq(self.size)))
        wavelength, steepness = (
            xp.exp(self.parameters[name])[:, None, None] for name in ("log_wavelength", "log_steepness")
        )
        amplitude = xp.exp(xp.log1p((frequency * wavelength) ** 2) * (-steepness / 2)) * (frequency > 0)
        phases = self._own(self._random.random(amplitude.shape, np.float32)) * (2 * math.pi)
        fields = xp.fft.irfft2(amplitude * (xp.cos(phases) + 1j * xp.sin(phases))).reshape(FIELDS, -1)
        return fields / fields.std(axis=1, keepdims=True)

    def _places(self, step: int) -> np.ndarray:
        early = min(step, self._steps_per_hour)
        travelled = self._flows[0] * early + self._flows[1] * (step - early)
        across, down = np.rint(enlarge(-travelled, self.block)[0]).astype(np.int32)
        rows, columns = (np.arange(size, dtype=np.int32) for size in across.shape)
        return (down + rows[:, None]) * self.size + across + columns

    def _own(self, values: np.ndarray) -> Array:
        """As the parameters are: an array, or a tensor on their device."""
        return self._xp.asarray(values.astype(np.float32), device=self.parameters["usual"].device)
