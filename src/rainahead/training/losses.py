"""Losses on scaled rain, (..., y, x). A target of NaN was not seen, and adds nothing to loss or gradient."""

from collections.abc import Callable

import torch
from torch import Tensor


def mse(predicted: Tensor, target: Tensor) -> Tensor:
    return _mean_where_seen((predicted - target.nan_to_num()).square(), target)


def rain_weighted_mse(predicted: Tensor, target: Tensor) -> Tensor:
    """A cell weighs 1 + log1p(rain): 1 when dry, 2.1 at 2 mm/h, 4.4 at 30 mm/h."""
    known = target.nan_to_num()
    return _mean_where_seen((predicted - known).square() * (1 + known), target)


def spatial(predicted: Tensor, target: Tensor) -> Tensor:
    """The MSE of Sobel gradients. A gradient that touches an unseen cell is itself NaN, so it is left out."""
    return mse(sobel(predicted), sobel(target))


def sobel(field: Tensor) -> Tensor:
    """Along x and along y, stacked in front, for the cells that have all eight neighbours."""
    across, down = field[..., 2:] - field[..., :-2], field[..., 2:, :] - field[..., :-2, :]
    along_x = across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]
    along_y = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    return torch.stack([along_x, along_y])


def pair_crps(first: Tensor, second: Tensor, target: Tensor) -> Tensor:
    """The fair CRPS of two members. Below zero a member means dry, which is no error where it was dry."""
    known = target.nan_to_num()
    first, second = (torch.where(known > 0, member, member.relu()) for member in (first, second))
    return (
        _mean_where_seen((first - known).abs() + (second - known).abs() - (first - second).abs(), target) / 2
    )


def _mean_where_seen(errors: Tensor, target: Tensor) -> Tensor:
    is_seen = ~target.isnan()
    return (errors * is_seen).sum() / is_seen.sum().clamp(min=1)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": mse,
    "weighted": rain_weighted_mse,
    "spatial": spatial,
}
