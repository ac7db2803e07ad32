"""The network on a grid of any size. Each tile is read with a rim as wide as the network can see,
so there are no seams. Tiles with nothing in sight all come out alike, and only the first is computed.
Where only some cells are wanted, only what bears on them is computed, and the rest is left dry."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from scipy.ndimage import maximum_filter
from torch import Tensor

from rainahead.models.grid.lagrangian.network import Features, Inputs, Network, Outlook
from rainahead.models.grid.lagrangian.past import HISTORY
from rainahead.models.grid.lagrangian.scene import regional_statistics

Window = tuple[slice, slice]
ENCODER_TILE = 1024
DECODER_TILE = 512
_UNSEEN, _DRY, _MIXED = range(3)
_NO_RAIN = -30.0  # as a logit, and as the logarithm of a mean
_MOST_CORRECTION = 1.5  # by which the network may speed up the motion


class TiledNetwork:
    def __init__(
        self, network: Network, inputs: Inputs, wanted: np.ndarray | None = None, *, longest: float = 0
    ) -> None:
        """`wanted` marks the squares of `shape.multiple` cells whose outlook counts, to `longest` steps."""
        self.network, self.inputs, self.shape = network, inputs, network.shape
        self.extent = inputs.rain.shape[-2:]
        self._lookback = self.shape.encoder_reach + HISTORY * float(inputs.velocity.abs().max())
        is_tiled = max(self.extent) > 1.5 * DECODER_TILE
        self._contents = _contents(inputs.rain.numpy(), self.shape.multiple) if is_tiled else None
        self._wanted, upwind = wanted, None
        if wanted is not None:
            travel = _MOST_CORRECTION * longest * (float(inputs.velocity.abs().max()) + 1)
            sight = self.shape.decoder_reach + max(travel, self.shape.scene_reach)
            upwind = widened(wanted, math.ceil(sight / self.shape.multiple))
        self.features = Features(
            *self._assemble(self._encode, ENCODER_TILE, self._lookback, self._lookback, upwind, rest=0)
        )
        self.statistics = regional_statistics(self.features.sums)
        self.region = network.survey(self.features, self.statistics)
        self.inputs = inputs._replace(rain=inputs.rain.new_empty(len(inputs.rain), 0))  # frees the history

    def outlook(self, step: float) -> Outlook:
        steps = torch.full((len(self.inputs.rain), 1), step, device=self.inputs.rain.device)
        speed = float(self.inputs.velocity.abs().max() + self.features.corrections.abs().max())
        rim = self.shape.decoder_reach
        parts = self._assemble(
            lambda window: self.network.decode(self.features, self.region, self.inputs, steps, window),
            DECODER_TILE,
            rim,
            rim + max(step * speed, self.shape.scene_reach) + self._lookback,
            self._wanted,
            rest=_NO_RAIN,
        )
        return Outlook(*(part[:, 0] for part in parts))

    def _encode(self, window: Window) -> Features:
        rain, velocity, context, predictors = self.inputs
        cut = (part[..., *_within(window, part, self.extent)] for part in (rain, velocity, predictors))
        return self.network.encode(Inputs(next(cut), next(cut), context, next(cut)))

    def _assemble(
        self,
        compute: Callable[[Window], Sequence[Tensor]],
        size: int,
        rim: float,
        sight: float,
        wanted: np.ndarray | None,
        *,
        rest: float,
    ) -> Sequence[Tensor]:
        """Results for the whole grid. A tile's depend on the rain within `sight` of it."""
        if max(self.extent) <= 1.5 * size:
            everything, size = (slice(0, self.extent[0]), slice(0, self.extent[1])), max(self.extent)
            if self._narrowed(everything, wanted) == everything:
                return compute(everything)
        wholes: list[Tensor] = []
        alike: dict[Hashable, Window] = {}
        for corner in itertools.product(*(range(0, extent, size) for extent in self.extent)):
            tile = self._widen((slice(corner[0], corner[0] + size), slice(corner[1], corner[1] + size)), 0)
            if not (narrowed := self._narrowed(tile, wanted)):
                continue
            tile, kind = narrowed, self._empty_kind(narrowed, sight)
            if kind in alike:
                parts = [whole[..., *_within(alike[kind], whole, self.extent)] for whole in wholes]
            else:
                outer = self._widen(tile, rim)
                inner, extent = _relative(tile, outer), [part.stop - part.start for part in outer]
                results = compute(outer)
                if not wholes:
                    wholes = [_for_whole_grid(result, extent, self.extent) for result in results]
                    wholes = wholes if wanted is None else [whole.fill_(rest) for whole in wholes]
                parts = [result[..., *_within(inner, result, extent)] for result in results]
                alike |= {kind: tile} if kind else {}
            for whole, part in zip(wholes, parts, strict=True):
                whole[..., *_within(tile, whole, self.extent)] = part
        return wholes

    def _narrowed(self, tile: Window, wanted: np.ndarray | None) -> Window | None:
        """The smallest part of a tile that holds its wanted squares; None if it has none."""
        if wanted is None:
            return tile
        side = self.shape.multiple
        own = np.nonzero(wanted[*(slice(part.start // side, part.stop // side) for part in tile)])
        if not own[0].size:
            return None
        rows, columns = (
            slice(part.start + int(along.min()) * side, part.start + (int(along.max()) + 1) * side)
            for part, along in zip(tile, own, strict=True)
        )
        return rows, columns

    def _empty_kind(self, tile: Window, sight: float) -> Hashable | None:
        """What tiles share that have only dry, or only unseen, cells in sight; None for any other."""
        if self.shape.predictors or self._contents is None:
            return None
        contents = self._contents[..., *_within(self._widen(tile, sight), self._contents, self.extent)]
        highest = contents.amax(dim=(2, 3))
        if (highest > _DRY).any() or (highest != contents.amin(dim=(2, 3))).any():
            return None
        # Beyond the grid nothing is seen, so a dry tile with the edge in sight is like no other.
        sees_edge = any(
            part.start < sight or part.stop + sight > end for part, end in zip(tile, self.extent, strict=True)
        )
        if sees_edge and (highest == _DRY).any():
            return None
        return (*highest.flatten().tolist(), sees_edge, *(part.stop - part.start for part in tile))

    def _widen(self, window: Window, cells: float) -> Window:
        rim = math.ceil(cells / self.shape.multiple) * self.shape.multiple
        rows, columns = (
            slice(max(0, part.start - rim), min(end, part.stop + rim))
            for part, end in zip(window, self.extent, strict=True)
        )
        return rows, columns


def widened(squares: np.ndarray, by: int) -> np.ndarray:
    """The marked squares, and so many more on every side."""
    return maximum_filter(squares, 2 * by + 1, mode="constant")


def _contents(rain: np.ndarray, size: int) -> Tensor:
    """Per frame and square of cells: all unseen, all dry, or neither."""
    rows = rain.reshape(*rain.shape[:2], -1, size, rain.shape[3])
    any_seen, all_seen = (
        highest.reduce(highest.reduce(rows, axis=3).reshape(*rows.shape[:3], -1, size), axis=4)
        for highest in (np.fmax, np.maximum)  # the first passes over NaN, the second passes it on
    )
    return torch.from_numpy(np.where(np.isnan(any_seen), _UNSEEN, np.where(all_seen == 0, _DRY, _MIXED)))


def _within(window: Window, field: Tensor, extent: Sequence[int]) -> Window:
    """A window of cells as slices of a coarser field that covers `extent` cells."""
    size = extent[1] // field.shape[-1]
    rows, columns = (slice(part.start // size, part.stop // size) for part in window)
    return rows, columns


def _relative(window: Window, outer: Window) -> Window:
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(window, outer, strict=True))
    return rows, columns


def _for_whole_grid(result: Tensor, extent: Sequence[int], whole: Sequence[int]) -> Tensor:
    size = extent[1] // result.shape[-1]
    return result.new_empty((*result.shape[:-2], whole[0] // size, whole[1] // size))
