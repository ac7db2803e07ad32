"""Training windows from grids of any size and length, in flat memory.

Records are cut into blocks. If all blocks fit in memory they stay there. Otherwise they are shuffled into
pools, and each pool in turn is loaded and drawn from for about one pass over its data.
"""

import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import Cases, cut_targets, cut_windows, list_cases

MEMORY_BYTES = 2**29
_BLOCKS_PER_POOL = 16
_LONGEST_BLOCK_SIDE = 640

Examples = tuple[dict[str, np.ndarray], np.ndarray]
"""History per variable, (case, frame, y, x), and the rain that followed, (case, step, y, x)."""


@dataclass(frozen=True)
class _Block:
    record: Observations
    cases: Cases
    shape: tuple[int, int]
    """Of the windows cut from it."""

    @property
    def windows(self) -> float:
        return len(self.cases) * self.record.sizes["y"] * self.record.sizes["x"] / math.prod(self.shape)


@dataclass(frozen=True)
class _Spots:
    """Where windows of one shape can be drawn in a pool."""

    shape: tuple[int, int]
    places: np.ndarray
    """(spot, 4): block, case, and the row and column of a patch that the window's middle falls in."""
    cumulative_chance: np.ndarray


class Sampler:
    """Draws windows of at most about `crop` cells a side. The same number always gives the same batch.

    `rain_share` of them are drawn in proportion to the rain at the issue time, the rest evenly. As the
    choice never looks at the targets, it does not bias what a model learns to expect.
    """

    def __init__(
        self,
        records: Sequence[Observations],
        needs: Needs,
        *,
        steps: int,
        batch: int,
        crop: int,
        rain_share: float = 0.0,
        seed: int = 0,
        memory_bytes: int = MEMORY_BYTES,
    ) -> None:
        self.needs, self.steps, self.size, self.rain_share, self.seed = needs, steps, batch, rain_share, seed
        records = [record[list(needs.variables)] for record in records]
        pools = math.ceil(sum(record.nbytes for record in records) / memory_bytes)
        most_bytes = memory_bytes // _BLOCKS_PER_POOL if pools > 1 else None
        self.blocks = [block for record in records for block in self._cut(record, crop, most_bytes)]
        held = sum(block.record.nbytes for block in self.blocks)
        self.pools = min(len(self.blocks), math.ceil(held / memory_bytes)) if pools > 1 else 1
        self.batches_per_epoch = math.ceil(sum(block.windows for block in self.blocks) / batch)
        self._lock = threading.Lock()
        self._pool = lru_cache(maxsize=1)(self._load_pool)

    def batch(self, number: int) -> Examples:
        turn = number // math.ceil(self.batches_per_epoch / self.pools) if self.pools > 1 else 0
        with self._lock:
            blocks, groups = self._pool(turn)
        random = np.random.default_rng([self.seed, number])
        totals = np.array([spots.cumulative_chance[-1] for spots in groups])
        spots = groups[random.choice(len(groups), p=totals / totals.sum())]
        drawn = np.searchsorted(
            spots.cumulative_chance, (1 - random.random(self.size)) * spots.cumulative_chance[-1]
        )
        return self._gather(blocks, spots.places[np.sort(drawn)], random)

    def spread(self, cells: int) -> Iterator[Examples]:
        """Batches with about so many cells in all, drawn evenly and no spot twice, for validation."""
        if not self.blocks:
            return
        blocks, groups = self._pool(0)
        random = np.random.default_rng(self.seed)
        share = min(1, cells / sum(len(spots.places) * math.prod(spots.shape) for spots in groups))
        for spots in groups:
            places = spots.places[
                np.sort(random.permutation(len(spots.places))[: math.ceil(share * len(spots.places))])
            ]
            for start in range(0, len(places), self.size):
                yield self._gather(blocks, places[start : start + self.size], random)

    def _cut(self, record: Observations, crop: int, most_bytes: int | None) -> Iterator[_Block]:
        cases, sides = list_cases(record, steps=self.steps), (record.sizes["y"], record.sizes["x"])
        if not len(cases):
            return
        rows, columns = (side if side <= 1.5 * crop else crop for side in sides)
        if most_bytes is None:
            yield _Block(record, cases, (rows, columns))
            return
        step = step_of(record)
        before, after = (self.needs.frames(step) - 1) * step, self.steps * step
        longest = max(_LONGEST_BLOCK_SIDE, 3 * crop)
        for y, x in itertools.product(*(_even_slices(side, longest) for side in sides)):
            area = record.isel(y=y, x=x)
            frames = max(most_bytes * area.sizes["time"] // area.nbytes, (before + after) // step)
            runs = (cases.times - cases.times[:1]) // (frames * step).to_timedelta64()
            for times in np.split(cases.times, np.flatnonzero(np.diff(runs)) + 1):
                span = slice(times[0] - before, times[-1] + after)
                yield _Block(area.sel(time=span), Cases(times), (rows, columns))

    def _load_pool(self, turn: int) -> tuple[list[_Block], list[_Spots]]:
        epoch, pool = divmod(turn, self.pools)
        order = np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.blocks))
        chosen = [self.blocks[at] for at in np.sort(order[pool :: self.pools])]
        blocks = [_Block(block.record.compute(), block.cases, block.shape) for block in chosen]
        found = [_survey(block, at) for at, block in enumerate(blocks)]
        count, wetness = sum(len(wet) for _, wet in found), sum(float(wet.sum()) for _, wet in found)
        groups = []
        for shape in dict.fromkeys(block.shape for block in blocks):
            own = [spots for spots, block in zip(found, blocks, strict=True) if block.shape == shape]
            places, wet = (np.concatenate(column) for column in zip(*own, strict=True))
            chance = (1 - self.rain_share) / count + self.rain_share * wet / (wetness or 1)
            groups.append(_Spots(shape, places, np.cumsum(chance, dtype=np.float64)))
        return blocks, groups

    def _gather(self, blocks: list[_Block], places: np.ndarray, random: np.random.Generator) -> Examples:
        pieces = []
        for at in np.unique(places[:, 0]):
            block, own = blocks[at], places[places[:, 0] == at]
            if block.shape == block.record["rain"].shape[1:]:
                pieces.append(self._windows(block.record, block.cases[own[:, 1]]))
                continue
            for _, case, *patch in own:
                y, x = map(_crop_around, patch, block.shape, block.record["rain"].shape[1:], random.random(2))
                pieces.append(self._windows(block.record.isel(y=y, x=x), block.cases[case : case + 1]))
        history = {
            name: np.concatenate([values[name] for values, _ in pieces]) for name in self.needs.variables
        }
        return history, np.concatenate([targets for _, targets in pieces])

    def _windows(self, record: Observations, cases: Cases) -> Examples:
        windows, targets = (
            cut_windows(record, cases, self.needs),
            cut_targets(record, cases, steps=self.steps),
        )
        targets[~windows.suffice(self.needs)] = np.nan
        return dict(windows.values), targets


def _survey(block: _Block, number: int) -> tuple[np.ndarray, np.ndarray]:
    """The block's spots that were seen at their issue time, and the mean log1p of rain in each."""
    rain = block.record["rain"].values
    starts = [np.arange(0, side, size) for side, size in zip(rain.shape[1:], block.shape, strict=True)]

    def patch_sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(
            np.add.reduceat(values, starts[1], axis=2, dtype=np.float32), starts[0], axis=1
        )

    rows = np.searchsorted(block.record["time"].values, block.cases.times)
    seen, wet = [], []
    for some in np.array_split(rows, math.ceil(len(rows) * rain[0].size / 2**22)):
        frames = rain[some]
        is_seen = np.isfinite(frames)
        seen.append(patch_sums(is_seen))
        wet.append(patch_sums(np.log1p(np.where(is_seen & (frames > 0), frames, 0))))
    is_seen = np.concatenate(seen) > 0
    is_seen[0, 0, 0] |= not is_seen.any()  # a pool must have something to draw, even if it teaches nothing
    places = np.insert(np.argwhere(is_seen), 0, number, axis=1)
    return places, np.concatenate(wet)[is_seen] / math.prod(block.shape)


def _crop_around(patch: int, size: int, side: int, offset: float) -> slice:
    middle = patch * size + offset * min(size, side - patch * size)
    start = min(max(round(middle - size / 2), 0), side - size)
    return slice(start, start + size)


def _even_slices(side: int, longest: int) -> list[slice]:
    edges = np.linspace(0, side, math.ceil(side / longest) + 1).astype(int)
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]
