"""An archive that is larger than the memory allowed is dealt into shards, which are held in turn."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import IN_PART

Loaded = TypeVar("Loaded")
_LEAST_ISSUES = 24  # in a piece of a long run
_PIECES_PER_SHARD = 64
_LONGEST_GAP = 4  # steps; a longer one ends a run


class Span(NamedTuple):
    """Consecutive steps of one record."""

    record: int
    last: np.datetime64
    length: int


def shards_of(
    records: Sequence[Observations], needs: Needs, most_values: float, *, history: int, overlap: int = 0
) -> list[list[Span]]:
    """All the frames, in lots of at most `most_values`, each of which is spread over the whole archive.

    A lot has room for at least one history, lead and a few issue times, however large the grid. Where a
    run is cut, the later piece repeats `overlap` frames.
    """
    frame_values = [record.sizes["y"] * record.sizes["x"] * len(needs.variables) for record in records]
    spans = [span for number, record in enumerate(records) for span in _runs(number, record, history)]

    def size_of(span: Span) -> int:
        return span.length * frame_values[span.record]

    if sum(map(size_of, spans)) <= most_values:
        return [spans] if spans else []
    pieces = []
    for number, last, length in spans:
        step = step_of(records[number])
        least = overlap or history + math.ceil((needs.lead or step) / step) + _LEAST_ISSUES
        count = math.ceil(length / max(least, most_values / _PIECES_PER_SHARD / frame_values[number]))
        ends = np.linspace(0, length, count + 1).astype(int)
        lasts = last - (length - ends[1:]) * step.to_timedelta64()
        lengths = ends[1:] - (ends[:-1] - overlap).clip(0)
        pieces += [Span(number, *piece) for piece in zip(lasts, lengths.tolist(), strict=True)]
    count = min(len(pieces), math.ceil(sum(map(size_of, pieces)) / most_values))
    shards: list[list[Span]] = [[] for _ in range(count)]
    held = np.zeros(len(shards))
    for piece in pieces:
        if held.min() and held.min() + size_of(piece) > most_values:
            shards, held = [*shards, []], np.append(held, 0)
        shards[held.argmin()].append(piece)
        held[held.argmin()] += size_of(piece)
    return shards


class InTurn(Generic[Loaded]):
    """Holds one shard at a time. `load` reads one, and gives None if it has no issue time."""

    def __init__(
        self, shards: Sequence[Sequence[Span]], load: Callable[[Sequence[Span]], Loaded | None]
    ) -> None:
        self.shards, self.load = shards, load
        self._turn = -1
        self._held: Loaded | None = None

    def __bool__(self) -> bool:
        return self._in_turn(0) is not None

    def __getitem__(self, turn: int) -> Loaded:
        """The shard whose turn it is, or the next that has an issue time."""
        held = self._in_turn(turn)
        assert held, "there is nothing to draw from"
        return held

    def _in_turn(self, turn: int) -> Loaded | None:
        if self.shards and (turn := turn % len(self.shards)) != self._turn:
            self._turn, self._held = turn, None  # frees the last shard before the next is read
            in_order = [*self.shards[turn:], *self.shards[:turn]]
            self._held = next(filter(None, map(self.load, in_order)), None)
        return self._held


def _runs(number: int, record: Observations, history: int) -> Iterator[Span]:
    """Those that hold a target, without the history that no issue time needs."""
    step, times = step_of(record).to_timedelta64(), record["time"].values
    targets = times[record[IN_PART].values] if IN_PART in record.coords else times
    until_target = np.append(targets, np.datetime64("NaT"))[np.searchsorted(targets, times)] - times
    times = times[until_target <= history * step]
    for run in np.split(times, np.flatnonzero(np.diff(times) > _LONGEST_GAP * step) + 1):
        if len(run) > 2:
            yield Span(number, run[-1], int((run[-1] - run[0]) // step) + 1)
