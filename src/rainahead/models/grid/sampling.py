"""Training windows for the grid networks, from grids of any size and length, in flat memory."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import list_cases
from rainahead.models.grid.clips import DRY_WEIGHT, Clip, Clips, Spots
from rainahead.models.grid.shards import InTurn, Span, shards_of

MEMORY_BYTES = 2**29
_LONGEST_SIDE = 640  # of an area, where the data does not fit in memory

Examples = tuple[dict[str, np.ndarray], np.ndarray]
"""History per variable, (case, frame, y, x), and the rain that followed, (case, step, y, x)."""


class Sampler:
    """Draws windows of at most about `crop` cells a side. The same number always gives the same batch.

    `rain_share` of them are drawn in proportion to the rain at the issue time, the rest evenly. Each
    shard in turn is drawn from for about one pass over its data.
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
        self.needs, self.steps, self.size, self.crop = needs, steps, batch, crop
        self.rain_share, self.seed, self.history = rain_share, seed, needs.frames(step_of(records[0]))
        records = [record[list(needs.variables)] for record in records]
        if sum(record.nbytes for record in records) > memory_bytes:
            records = [area for record in records for area in _areas(record, max(_LONGEST_SIDE, 3 * crop))]
        crops = [math.prod(side / self._side(side) for side in one["rain"].shape[1:]) for one in records]
        cases = [len(list_cases(record, steps=steps)) for record in records]
        self.records, self.batches_per_epoch = records, math.ceil(np.dot(cases, crops) / batch)
        overlap = self.history + steps - 1  # so that no case is lost where a run is cut
        shards = shards_of(records, needs, memory_bytes / 4, history=self.history + 1, overlap=overlap)
        self.shards = InTurn(shards, self._load)
        self._ends = np.cumsum([sum(span.length * crops[span.record] for span in own) for own in shards])

    def batch(self, number: int) -> Examples:
        done = number / self.batches_per_epoch % 1 * self._ends[-1]
        clips, groups = self.shards[int(np.searchsorted(self._ends, done))]
        random = np.random.default_rng([self.seed, number])
        totals = np.array([spots.cumulative[-1] for spots in groups.values()])
        spots = list(groups.values())[random.choice(len(groups), p=totals / totals.sum())]
        return self._gather(clips, spots, spots.draw(self.size, random), random)

    def spread(self, cells: int) -> Iterator[Examples]:
        """Batches with about so many cells in all, drawn evenly and no spot twice, for validation."""
        if not self.shards:
            return
        (clips, groups), random = self.shards[0], np.random.default_rng(self.seed)
        usable = {shape: np.flatnonzero(np.diff(own.cumulative, prepend=0)) for shape, own in groups.items()}
        share = cells / sum(len(own) * math.prod(shape) for shape, own in usable.items())
        for shape, own in usable.items():
            picks = np.sort(random.permutation(own)[: math.ceil(share * len(own))])
            for start in range(0, len(picks), self.size):
                yield self._gather(clips, groups[shape], picks[start : start + self.size], random)

    def _side(self, side: int) -> int:
        """Of the windows of a grid with this side."""
        return side if side <= 1.5 * self.crop else self.crop

    def _load(self, spans: Sequence[Span]) -> tuple[Clips, dict[tuple[int, ...], Spots]] | None:
        """With the spots of each shape of window, as a batch has only one."""
        clips = Clips(self.records, spans, self.needs, spots=lambda side: math.ceil(side / self._side(side)))
        wetness = [clip.wetness * self._is_usable(clip)[:, None, None] for clip in clips.clips]
        if not (count := sum(map(np.count_nonzero, wetness))):
            return None
        rain = sum((own - DRY_WEIGHT).clip(0).sum() for own in wetness)
        evenly, by_rain = (1 - self.rain_share) / count, self.rain_share / (rain or 1)
        weights = [evenly * (own > 0) + by_rain * (own - DRY_WEIGHT).clip(0) for own in wetness]
        shapes = [tuple(map(self._side, sides)) for sides in clips.shapes[:, 1:]]
        return clips, {
            shape: Spots([weight * (own == shape) for weight, own in zip(weights, shapes, strict=True)])
            for shape in dict.fromkeys(shapes)
        }

    def _is_usable(self, clip: Clip) -> np.ndarray:
        """Per frame, whether it has enough history, and its whole lead after it."""
        present = np.convolve(clip.is_present, np.ones(self.history))[: len(clip.times)]
        return (clip.ahead >= self.steps) & (present >= self.needs.least_frames(clip.about.step))

    def _gather(self, clips: Clips, spots: Spots, picks: np.ndarray, random: np.random.Generator) -> Examples:
        numbers, frames, places = spots.locate(picks)
        sides = clips.shapes[numbers, 1:]
        shape = np.array([self._side(side) for side in sides[0]])
        middles = (places + random.random(places.shape)) / spots.shapes[numbers, 1:] * sides
        corners = np.round(middles - shape / 2).astype(int).clip(0, sides - shape)
        past = np.full((clips.variables, len(picks), self.history, *shape), np.nan, np.float32)
        targets = np.empty((len(picks), self.steps, *shape), np.float32)
        for case, (number, end, (y, x)) in enumerate(zip(numbers, frames + 1, corners, strict=True)):
            values = clips.frames(number).numpy()[..., y : y + shape[0], x : x + shape[1]]
            past[:, case, -end:] = values[:, :end][:, -self.history :]
            targets[case] = values[0, end : end + self.steps]
        return dict(zip(self.needs.variables, past, strict=True)), targets


def _areas(record: Observations, longest: int) -> list[Observations]:
    edges = (np.linspace(0, n, math.ceil(n / longest) + 1).astype(int) for n in record["rain"].shape[1:])
    areas = itertools.product(*map(itertools.pairwise, edges))
    return [record.isel(y=slice(*y), x=slice(*x)) for y, x in areas]
