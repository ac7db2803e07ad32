"""The noise behind the members: the part of the coming rain that cannot be known.

It is a mix of four random fields, from fine and short-lived to broad and lasting, and of one value for the
whole grid. A small network sets the mix for each place and lead, from what the rain has been doing. One
periodic copy of the fields serves all members: each reads it at a random offset that moves with the flow.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rainahead.data.request import MOST_MEMBERS
from rainahead.models.grid.lagrangian.scene import STATISTICS, window_mean
from rainahead.models.grid.lagrangian.warping import enlarge

FIELDS = 4
_KNOTS_SEEN = (0, 2, 3, 4)
_HIDDEN = 48
_SAMPLES_PER_SQUARE = 4
# Shear would draw the noise into streaks. So it follows the motion averaged over these many blocks: the first
# for an hour, and the second from then on.
_FLOW_BLOCKS = (9, 65)


class Scatter(nn.Module):
    """What is learned about the noise. It reads no features of the network, so it survives fine-tuning."""

    def __init__(self) -> None:
        super().__init__()
        self.log_wavelength = nn.Parameter(torch.tensor([2.5, 8, 28, 130]).log())
        self.log_steepness = nn.Parameter(torch.full((FIELDS,), 2.2).log())
        self.log_lifetime = nn.Parameter(torch.tensor([5.0, 12, 30, 110, 220]).log())
        """In minutes, on cells of 1 km."""
        self.lifetime_power = nn.Parameter(torch.tensor(0.4))
        self.tail = nn.Parameter(torch.tensor(0.5))
        self.usual = nn.Parameter(torch.tensor([-1.8, -0.4, 0.4, 0.3, -1.5]))
        self.with_lead = nn.Parameter(torch.tensor([-0.8, -0.4, 0.0, 0.3, 0.3]))
        self.from_scene = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(STATISTICS, _HIDDEN, 1))
        self.from_outlook = nn.Conv2d(2 * len(_KNOTS_SEEN) + 3, _HIDDEN, 1)
        self.emit = nn.Conv2d(_HIDDEN, FIELDS + 1, 1)
        for parameter in self.emit.parameters():
            nn.init.zeros_(parameter)

    def mix(self, statistics: Tensor, logits: Tensor, minutes: Tensor, context: Tensor) -> Tensor:
        """Each part's share of the variance, (lead, part, square row, square column), for one case.

        `logits` are (lead, knot, y, x), and `minutes` the leads.
        """
        stride = logits.shape[-1] // statistics.shape[-1] // _SAMPLES_PER_SQUARE
        chances = logits[:, _KNOTS_SEEN, ::stride, ::stride].sigmoid()
        pooled = F.avg_pool2d(torch.cat([chances, chances * (1 - chances)], dim=1), _SAMPLES_PER_SQUARE)
        lead = (minutes / 30).log()[:, None, None, None]
        labels = [lead, (context[0] / 10).log().expand_as(lead), context[1].log().expand_as(lead)]
        outlook = [
            torch.log1p(50 * window_mean(pooled, 3)),
            torch.cat(labels, 1).expand(-1, -1, *pooled.shape[2:]),
        ]
        hidden = F.silu(self.from_scene(statistics) / 4 + self.from_outlook(torch.cat(outlook, dim=1)))
        return (self.usual[:, None, None] + self.with_lead[:, None, None] * lead + self.emit(hidden)).softmax(
            1
        )


class Draw(NamedTuple):
    """The noise of one step. A member's value in a cell is the weighted sum of what it reads."""

    fields: Tensor
    """(field, place), standard normal. A cell of a member reads at its place plus the member's offset."""
    wholes: Tensor
    """Per member."""
    offsets: Tensor
    """Per member."""
    places: Tensor
    """(y, x)"""
    weights: Tensor
    """(part, y, x)"""
    tail: Tensor
    """Beyond a chance of 1%, where the network knows little, the noise grows at only this rate."""


class Noise:
    """Of one case, whose `velocity` is (1, [rightward, downward], block row, block column)."""

    def __init__(
        self,
        scatter: Scatter,
        velocity: Tensor,
        *,
        block: int,
        members: int,
        step_minutes: float,
        cell_km: float,
        seed: list[int],
    ) -> None:
        self.scatter, self.block, self.device = scatter, block, velocity.device
        self.size = 256 if block * max(velocity.shape[2:]) <= 128 else 512
        self._random = np.random.default_rng(seed)
        self.offsets = self._tensor(
            self._random.integers(self.size**2, size=MOST_MEMBERS, dtype=np.int32)[:members]
        )
        self._flows = [
            window_mean(velocity, side) / window_mean(torch.ones_like(velocity), side)
            for side in _FLOW_BLOCKS
        ]
        self._steps_per_hour = 60 / step_minutes
        self._fresh = self._random_fields()
        self._kept = torch.exp(-step_minutes / (scatter.log_lifetime.exp() * cell_km**scatter.lifetime_power))
        self._fields, self._wholes, self._step = (
            torch.zeros_like(self._fresh),
            self._kept.new_zeros(members),
            0,
        )

    def at(self, step: int, shares: Tensor) -> Draw:
        """After so many steps, which must not go back. `shares` are those of `Scatter.mix` for this lead."""
        for _ in range(self._step, step):  # it starts from nothing, as a forecast's error does
            renewed = self._fresh.roll(int(self._random.integers(self.size**2)), dims=1)
            self._fields = torch.addcmul(renewed, self._fields, self._kept[:FIELDS, None])
            normal = self._tensor(self._random.standard_normal(MOST_MEMBERS, np.float32)[: len(self._wholes)])
            self._wholes = normal + self._kept[FIELDS] * self._wholes
        self._step = step
        whole_spread = (self._kept[FIELDS] ** (2 * torch.arange(step, device=self.device))).sum().sqrt()
        spreads = torch.cat([self._fields[:, ::37].square().mean(dim=1).sqrt(), whole_spread[None]])
        weights = enlarge(enlarge(shares[None], 2).sqrt() / spreads[:, None, None], self.block)[0]
        return Draw(
            self._fields,
            self._wholes,
            self.offsets,
            self._places(step),
            weights,
            self.scatter.tail.clamp(0.1, 1),
        )

    def _random_fields(self) -> Tensor:
        """Each has a flat spectrum down to its wavelength, and a power law beyond."""
        frequency = torch.hypot(torch.fft.fftfreq(self.size)[:, None], torch.fft.rfftfreq(self.size))
        wavelength, steepness = (
            value.exp()[:, None, None] for value in (self.scatter.log_wavelength, self.scatter.log_steepness)
        )
        frequency = frequency.to(self.device)
        amplitude = torch.exp(torch.log1p((frequency * wavelength).square()) * (-steepness / 2)) * (
            frequency > 0
        )
        phases = self._tensor(self._random.random(amplitude.shape, np.float32)) * (2 * math.pi)
        fields = torch.fft.irfft2(torch.complex(amplitude * phases.cos(), amplitude * phases.sin())).flatten(
            1
        )
        return fields / fields.std(dim=1, keepdim=True)

    def _places(self, step: int) -> Tensor:
        early = min(step, self._steps_per_hour)
        travelled = self._flows[0] * early + self._flows[1] * (step - early)
        across, down = enlarge(-travelled, self.block)[0].round_().int()
        rows, columns = (torch.arange(size, dtype=torch.int32, device=self.device) for size in across.shape)
        return down.add_(rows[:, None]).mul_(self.size).add_(across).add_(columns)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
