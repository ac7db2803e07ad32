"""Numbered batches of crops from an archive of any size, of which one shard is held at a time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rainahead.models.grid.lagrangian.clips import Span
from rainahead.models.grid.lagrangian.crops import Batch, Crops

BATCHES_PER_SHARD = 500


class Batches:
    """`load` reads a shard, and gives None if it holds no issue time. `cells` sets a batch's size."""

    def __init__(
        self, shards: Sequence[Sequence[Span]], load: Callable[[Sequence[Span]], Crops | None], *, cells: int
    ) -> None:
        self.shards, self.load, self.cells = shards, load, cells
        self._turn = -1
        self._crops: Crops | None = None

    def __bool__(self) -> bool:
        return self._held(0) is not None

    def draw(self, number: int, seed: Sequence[int]) -> Batch:
        """The same number and seed always give the same batch."""
        crops = self._held(number // BATCHES_PER_SHARD)
        assert crops, "there is nothing to draw from"
        count = max(2, round(self.cells / math.prod(crops.shape)))
        return crops.draw(count, np.random.default_rng([*seed, number]))

    def _held(self, turn: int) -> Crops | None:
        """The shard whose turn it is, or the next that holds an issue time."""
        if self.shards and (turn := turn % len(self.shards)) != self._turn:
            self._turn, self._crops = turn, None  # frees the last shard before the next is read
            in_order = [*self.shards[turn:], *self.shards[:turn]]
            self._crops = next(filter(None, map(self.load, in_order)), None)
        return self._crops
