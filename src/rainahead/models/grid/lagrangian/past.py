"""The past frames as the network reads them: moved along the flow to the issue time, and where they were."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rainahead.models.grid.lagrangian.scene import MOVED_AGES, UNMOVED_AGES, square_sums
from rainahead.models.grid.lagrangian.warping import enlarge, sample

HISTORY = 10
MOVED_CHANNELS, UNMOVED_CHANNELS = 2 * HISTORY + 6, 8
LOG_SCALE = 2.5
_DRIZZLE_MMH = 0.2


class Past(NamedTuple):
    """Each is (case, channel, y, x), per patch but for the last two."""

    moved: Tensor
    unmoved: Tensor
    """What tells clutter, a blocked sector and rain that stands on a mountain."""
    latest: Tensor
    detail: Tensor
    """Per cell: the latest rain less its patch's mean, and whether it was seen."""
    sums: Tensor
    """Per square, for the statistics of the scene."""


def squash(rain: Tensor) -> Tensor:
    """Unseen cells count as dry here; a channel of their own says where they are."""
    return rain.nan_to_num(0).div_(_DRIZZLE_MMH).log1p_().div_(LOG_SCALE)


@torch.no_grad()
def past_of(rates: Tensor, velocity: Tensor, patch: int) -> Past:
    """From rates (case, frame, y, x) in mm/h, and the velocity on blocks of cells."""
    cases, frames, rows, columns = rates.shape
    window, block = (slice(0, rows), slice(0, columns)), rows // velocity.shape[-2]
    rain = squash(rates).flatten(0, 1)[:, None]
    seen = (rates == rates).flatten(0, 1)[:, None].float()

    newest, before = (
        torch.cat([rain[at::frames], seen[at::frames]], dim=1) for at in (frames - 1, frames - 2)
    )
    stand_in = sample(before, -enlarge(velocity, block), 1, window, padding="zeros")
    filled = torch.lerp(stand_in, newest, newest[:, 1:])
    patches = F.avg_pool2d(filled, patch)
    latest, detail = patches[:, :1], filled[:, :1] - enlarge(patches[:, :1], patch)

    past = torch.cat([F.avg_pool2d(rain, patch), F.avg_pool2d(seen, patch)], dim=1)
    velocity = enlarge(velocity, block // patch)
    ages = torch.arange(frames - 1, -1, -1, device=rain.device)[:, None, None, None]
    moved = sample(past, (velocity[:, None] * -ages).flatten(0, 1), patch, window, padding="zeros")
    moved, past = (frames_of.unflatten(0, (cases, frames)) for frames_of in (moved, past))
    unmoved, was_seen = past.unbind(2)
    standing = unmoved.mean(dim=1, keepdim=True)
    # Motion enters only where there is rain, so that any dry tile gives the same features.
    course = torch.asinh(velocity / 2) * torch.tanh(4 * standing)
    others = [latest, F.max_pool2d(filled[:, :1], patch), standing, unmoved[:, -2:-1], course]

    roughness = F.avg_pool2d(detail.square(), patch)
    least = torch.lerp(latest, unmoved, was_seen).amin(dim=1, keepdim=True)
    spaced = [unmoved[:, -1 - age, None] for age in (2, 4, 6, 9)]
    still = [*spaced, least, unmoved.amax(dim=1, keepdim=True), latest.square() / 2, 2 * roughness.sqrt()]
    earlier = [moved[:, -1 - age] for age in MOVED_AGES] + [past[:, -1 - age] for age in UNMOVED_AGES]
    speed = torch.log1p(velocity.square().sum(dim=1, keepdim=True).sqrt())
    return Past(
        moved=torch.cat([moved.flatten(1, 2), *others], dim=1),
        unmoved=torch.cat(still, dim=1),
        latest=latest,
        detail=torch.cat([detail, filled[:, 1:]], dim=1),
        sums=square_sums(patches[:, None], torch.stack(earlier, dim=1), roughness, speed),
    )
