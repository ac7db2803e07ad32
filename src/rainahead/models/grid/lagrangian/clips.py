"""Runs of frames held in one flat tensor, from which a whole batch of crops is one lookup.

An archive that is larger than the memory allowed is dealt into shards, which are held in turn.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import IN_PART, Cases, cut_windows
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.grid.lagrangian.context import centre_of
from rainahead.models.grid.lagrangian.past import HISTORY
from rainahead.physics.motion import estimate_motion

Scaler = Callable[[str, np.ndarray], np.ndarray]
_SPOT = 32  # cells along each side of the squares among which crops are centred
_LEAST_ISSUES = 24  # in a piece of a long run
_PIECES_PER_SHARD = 64
_LONGEST_GAP = 4  # steps; a longer one ends a run
_CELLS_PER_READ = 2**22
_DRY_WEIGHT = 0.004


class Span(NamedTuple):
    """Consecutive steps of one record."""

    record: int
    last: np.datetime64
    length: int


@dataclass
class Clip:
    """What is known of a span's frames."""

    record: int
    times: np.ndarray
    ahead: np.ndarray
    """Per frame: how many of the frames after it may be targets; 0 if it cannot be an issue time."""
    wetness: np.ndarray
    """(frame, spot row, spot column). It looks at the issue time alone: choosing crops by their
    targets would bias the probabilities."""
    centre: tuple[float, float]
    step_minutes: float
    cell_km: float


def shards_of(records: Sequence[Observations], needs: Needs, most_values: float) -> list[list[Span]]:
    """All the frames, in lots of at most `most_values`, each of which is spread over the whole archive.

    A lot has room for at least one history, lead and a few issue times, however large the grid.
    """
    frame_values = [record.sizes["y"] * record.sizes["x"] * len(needs.variables) for record in records]
    spans = [span for number, record in enumerate(records) for span in _runs(number, record)]

    def size_of(span: Span) -> int:
        return span.length * frame_values[span.record]

    if (total := sum(map(size_of, spans))) <= most_values:
        return [spans] if spans else []
    pieces = []
    for number, last, length in spans:
        step = step_of(records[number])
        least = HISTORY + math.ceil((needs.lead or step) / step) + _LEAST_ISSUES
        count = math.ceil(length / max(least, most_values / _PIECES_PER_SHARD / frame_values[number]))
        ends = np.linspace(0, length, count + 1).astype(int)
        lasts = last - (length - ends[1:]) * step.to_timedelta64()
        pieces += [Span(number, *piece) for piece in zip(lasts, np.diff(ends).tolist(), strict=True)]
    shards: list[list[Span]] = [[] for _ in range(min(len(pieces), math.ceil(total / most_values)))]
    held = np.zeros(len(shards))
    for piece in pieces:
        if held.min() and held.min() + size_of(piece) > most_values:
            shards, held = [*shards, []], np.append(held, 0)
        shards[held.argmin()].append(piece)
        held[held.argmin()] += size_of(piece)
    return shards


class Clips:
    """The frames of some spans as float16, each (variable, frame, y, x) with the rain first."""

    def __init__(
        self,
        records: Sequence[Observations],
        spans: Sequence[Span],
        needs: Needs,
        *,
        scale: Scaler,
        block: int,
        device: torch.device,
    ) -> None:
        self.block, self.device, self.variables = block, device, len(needs.variables)
        self.shapes = np.array([(span.length, *records[span.record]["rain"].shape[1:]) for span in spans])
        self.starts = np.cumsum([0, *self.variables * self.shapes.prod(axis=1)])
        self.values = torch.empty(int(self.starts[-1]), dtype=torch.float16, device=device)
        self.clips = [
            _load(records[span.record], span, needs, scale, self._frames(number))
            for number, span in enumerate(spans)
        ]
        self.motion_shapes = -(-self.shapes[:, 1:] // block)
        self.motion_starts = np.cumsum([0, *(2 * self.shapes[:, 0] * self.motion_shapes.prod(axis=1))])
        self.motion = torch.zeros(int(self.motion_starts[-1]), dtype=torch.float16, device=device)
        self._with_motion: set[tuple[int, int]] = set()

    def locate_motion(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Where each issue time's motion starts in `motion`. It is estimated when first asked for."""
        lacking = list(set(zip(clips.tolist(), frames.tolist(), strict=True)) - self._with_motion)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for issue, velocity in zip(lacking, threads.map(self._estimate, lacking), strict=True):
                start = self.motion_starts[issue[0]] + issue[1] * velocity.size
                self.motion[start : start + velocity.size] = torch.from_numpy(velocity).flatten()
                self._with_motion.add(issue)
        return self.motion_starts[clips] + frames * 2 * self.motion_shapes[clips].prod(axis=1)

    def _frames(self, number: int) -> Tensor:
        return self.values[self.starts[number] : self.starts[number + 1]].view(-1, *self.shapes[number])

    def _estimate(self, issue: tuple[int, int]) -> np.ndarray:
        clip, frame = self.clips[issue[0]], issue[1]
        past = self._frames(issue[0])[0, max(0, frame - 4) : frame + 1].cpu().float().numpy()
        motion = estimate_motion(past, step_minutes=clip.step_minutes, cell_km=clip.cell_km)
        return np.moveaxis(motion.on_blocks(self.block), -1, 0)


def _runs(number: int, record: Observations) -> Iterator[Span]:
    """Those that hold a target, without the history that no issue time needs."""
    step, times = step_of(record).to_timedelta64(), record["time"].values
    targets = times[record[IN_PART].values] if IN_PART in record.coords else times
    until_target = np.append(targets, np.datetime64("NaT"))[np.searchsorted(targets, times)] - times
    times = times[until_target <= HISTORY * step]
    for run in np.split(times, np.flatnonzero(np.diff(times) > _LONGEST_GAP * step) + 1):
        if len(run) > 2:
            yield Span(number, run[-1], int((run[-1] - run[0]) // step) + 1)


def _load(record: Observations, span: Span, needs: Needs, scale: Scaler, values: Tensor) -> Clip:
    """Fill `values` a few frames at a time, so that reading takes little memory beside them."""
    times = span.last - np.arange(span.length)[::-1] * step_of(record).to_timedelta64()
    at_once = max(1, _CELLS_PER_READ // values[:, 0].numel())
    present, wetness = [], []
    for first in range(0, span.length, at_once):
        some = times[first : first + at_once]
        windows = cut_windows(record, Cases(some[-1:]), needs.model_copy(update={"history": len(some)}))
        rain = windows.values["rain"][0]
        for plane, name in zip(values, needs.variables, strict=True):
            frames = rain if name == "rain" else scale(name, windows.values[name][0])
            plane[first : first + at_once] = torch.from_numpy(frames)
        present.append(windows.frames_present(needs)[0])
        wetness.append(_wetness(rain))

    barred = record["time"].values[~record[IN_PART].values] if IN_PART in record.coords else times[:0]
    stops = np.append(np.flatnonzero(np.isin(times, barred)), span.length)
    numbers = np.arange(span.length)
    ahead = stops[np.searchsorted(stops, numbers, side="right").clip(max=len(stops) - 1)] - numbers - 1
    is_present = np.concatenate(present)
    ahead[~(is_present & np.append(False, is_present[:-1]))] = 0
    return Clip(span.record, times, ahead, np.concatenate(wetness), centre_of(windows), **scales_of(windows))


def _wetness(rain: np.ndarray) -> np.ndarray:
    spots = [math.ceil(size / _SPOT) for size in rain.shape[:0:-1]]
    stride = 1 if min(rain.shape[1:]) < 2 * _SPOT else 4
    weights = np.nan_to_num(np.log1p(rain[:, ::stride, ::stride]) + np.float32(_DRY_WEIGHT), copy=False)
    return np.stack([cv2.resize(weight, spots, interpolation=cv2.INTER_AREA) for weight in weights])
