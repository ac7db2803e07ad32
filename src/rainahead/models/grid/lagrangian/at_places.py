"""Rain rates at places. Members are drawn only in the cells that places touch, and summed as they come."""

import math
from dataclasses import replace

import numpy as np
import torch

from rainahead.data.places import PlaceWeights
from rainahead.data.request import Request
from rainahead.models.grid.lagrangian.members import draw_members
from rainahead.models.grid.lagrangian.noise import Draw
from rainahead.models.grid.lagrangian.products import Products
from rainahead.models.grid.lagrangian.resampling import Resampling
from rainahead.models.grid.lagrangian.tiles import widened

# The noise of a cell depends on the outlook so many cells around it, and the matched map on so many.
_NOISE_REACH, _MAP_REACH = 48, 256
_SURELY_DRY = -8.0  # the logit of any rain, a chance of 1 in 3,000
_ROW, _VALUES_AT_ONCE = 512, 2**21
# On a grid of more cells than this, places of so many cells each are forecast from cells twice as wide.
_CONTINENT, _LARGE_PLACE = 8_000_000, 16


def resampling_for(places: PlaceWeights, usual: Resampling) -> Resampling:
    """A continent's catchments would otherwise take longer than the radar takes to bring the next frame."""
    cells_of_each = np.bincount(places.shares.indices, minlength=len(places.places))
    is_coarse = math.prod(places.shape) > _CONTINENT and np.median(cells_of_each) >= _LARGE_PLACE
    return replace(usual, cells=max(usual.cells, 2)) if is_coarse else usual


def squares_wanted(places: PlaceWeights, request: Request, side: int) -> np.ndarray:
    """The squares of `side` cells whose outlook bears on the places."""
    wanted = np.zeros([-(-size // side) for size in places.shape], bool)
    wanted[*(along // side for along in places.rows_and_columns)] = True
    return widened(wanted, math.ceil((_MAP_REACH if "rain" in request.variables else _NOISE_REACH) / side))


class PlaceProducts(Products):
    """Of one case. It gives rain, rain_mean and rain_members, each as a map of one row of places."""

    def __init__(self, request: Request, places: PlaceWeights) -> None:
        super().__init__(request)
        self.places = places

    def add(
        self,
        out: dict[str, np.ndarray],
        logits: np.ndarray,
        mean: np.ndarray,
        noise: Draw | None,
        unknown: np.ndarray,
    ) -> None:
        maps = {name: np.empty_like(mean) for name in out if name != "rain_members"}
        super().add(maps, logits, mean, None, unknown)
        for name, values in maps.items():
            out[name][0] = self.places.means(values)
        if noise:
            sums = self._member_sums(logits, noise)
            out["rain_members"][:, 0] = self.places.as_means(sums, ~self.places.pick(unknown))

    def _member_sums(self, logits: np.ndarray, noise: Draw) -> np.ndarray:
        """(member, place). The cells that may be wet are packed into rows, and drawn as a small grid."""
        members, (rows, columns) = len(noise.offsets), self.places.rows_and_columns
        flat, logits = rows * logits.shape[2] + columns, logits.reshape(len(logits), -1)
        wet = np.flatnonzero(logits[0].take(flat) > _SURELY_DRY)
        sums = np.zeros((len(self.places.places), members), np.float32)
        at_once = max(_VALUES_AT_ONCE // members // _ROW, 1) * _ROW
        for first in range(0, len(wet), at_once):
            some = wet[first : first + at_once]
            packed = np.resize(flat[some], (-(-len(some) // _ROW), _ROW))
            own = noise._replace(
                places=torch.from_numpy(noise.places.numpy().take(packed)),
                weights=torch.from_numpy(noise.weights.flatten(1).numpy().take(packed, axis=1)),
            )
            rates = np.empty((members, *packed.shape), np.float32)
            draw_members(logits.take(packed, axis=1), own, rates)
            sums += self.places.shares[:, some] @ rates.reshape(members, -1)[:, : len(some)].T
        return sums.T
