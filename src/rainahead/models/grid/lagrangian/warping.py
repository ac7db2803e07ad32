"""Differentiable advection of features, so that the network can learn to correct the motion.

A field is (case, channel, row, column) on squares of `size` cells. A shift is in cells, rightward then
downward. A window is a pair of slices of cells.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_SEGMENTS = 3


def enlarge(field: Tensor, factor: int) -> Tensor:
    if factor == 1:
        return field
    with torch.autocast(field.device.type, enabled=False):  # autocast would double the bytes
        return F.interpolate(field, scale_factor=factor, mode="bilinear")


def sample(field: Tensor, shift: Tensor, size: int, window: tuple[slice, slice], *, padding: str) -> Tensor:
    """The field at each square of the window plus its shift. Each case may have several shifts in a row."""
    cases, channels = field.shape[:2]
    rows, columns = shift.shape[-2:]
    places = torch.stack(_places(field, shift, size, window), dim=-1).view(cases, -1, columns, 2)
    if cases == 1 and field.is_cpu and not torch.is_grad_enabled():
        # On a CPU, grid_sample gives each case one thread, so groups of channels pose as cases.
        groups = math.gcd(channels, torch.get_num_threads())
        field, places = field[0].unflatten(0, (groups, -1)), places.expand(groups, -1, -1, -1)
    sampled = F.grid_sample(field, places, padding_mode=padding, align_corners=False)
    return sampled.view(cases, channels, -1, rows, columns).transpose(1, 2).flatten(0, 1)


def trace_back(
    velocity: Tensor, steps: Tensor, size: int, window: tuple[slice, slice]
) -> tuple[Tensor, Tensor]:
    """The shift from each square to where its rain was `steps` ago, and how far off the grid that is."""
    rows, columns = (slice(part.start // size, part.stop // size) for part in window)
    stride = steps[:, None, None, None] / _SEGMENTS
    here = velocity[..., rows, columns]
    shift = torch.zeros_like(here)
    for _ in range(_SEGMENTS):
        here = sample(velocity, shift - 0.5 * stride * here, size, window, padding="border")
        shift = shift - stride * here
    across, down = _places(velocity, shift.detach(), size, window)
    beyond = torch.maximum((across.abs() - 1) * velocity.shape[-1], (down.abs() - 1) * velocity.shape[-2])
    return shift, torch.log1p(beyond.clamp(min=0) / 2)[:, None]


def _places(field: Tensor, shift: Tensor, size: int, window: tuple[slice, slice]) -> tuple[Tensor, Tensor]:
    """In grid_sample's terms: -1 and 1 are the field's outer edges."""
    height, width = (extent * size / 2 for extent in field.shape[-2:])
    y, x = (torch.arange(part.start + size / 2, part.stop, size, device=shift.device) for part in window)
    across = torch.add(x / width - 1, shift[:, 0], alpha=1 / width)
    return across, torch.add((y / height - 1)[:, None], shift[:, 1], alpha=1 / height)
