"""Runs of frames held in one flat tensor, and the choice of where in them to cut training crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import IN_PART, Cases, Windows, cut_windows
from rainahead.models.grid.shards import Span

Scaler = Callable[[str, np.ndarray], np.ndarray]
DRY_WEIGHT = 0.004
_CELLS_PER_READ = 2**22
_THINNED_FROM = 64  # cells a side, from which every fourth tells the wetness


@dataclass
class Clip:
    """What is known of a span's frames."""

    record: int
    times: np.ndarray
    is_present: np.ndarray
    ahead: np.ndarray
    """Per frame: how many of the frames after it may be targets; 0 if it cannot be an issue time."""
    wetness: np.ndarray
    """(frame, spot row, spot column), and 0 where nothing was seen. It looks at the issue time alone:
    choosing crops by their targets would bias the probabilities."""
    about: Windows
    """Its grid and step, with no values."""


class Clips:
    """The frames of some spans, each (variable, frame, y, x) with the rain first.

    `spots` says into how many parts an axis of so many cells is divided, among which crops are centred.
    """

    def __init__(
        self,
        records: Sequence[Observations],
        spans: Sequence[Span],
        needs: Needs,
        *,
        spots: Callable[[int], int],
        scale: Scaler | None = None,
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> None:
        self.variables = len(needs.variables)
        self.shapes = np.array([(span.length, *records[span.record]["rain"].shape[1:]) for span in spans])
        self.starts = np.cumsum([0, *self.variables * self.shapes.prod(axis=1)])
        self.values = torch.empty(int(self.starts[-1]), dtype=dtype, device=device)
        self.clips = [
            _load(records[span.record], span, needs, scale, spots, self.frames(number))
            for number, span in enumerate(spans)
        ]

    def frames(self, number: int) -> Tensor:
        return self.values[self.starts[number] : self.starts[number + 1]].view(-1, *self.shapes[number])


class Spots:
    """Draws issue times and places in proportion to each clip's weights, (frame, spot row, spot column)."""

    def __init__(self, weights: Sequence[np.ndarray]) -> None:
        self.shapes = np.array([weight.shape for weight in weights])
        self._starts = np.cumsum([0, *(weight.size for weight in weights)])
        self.cumulative = np.cumsum(np.concatenate([weight.ravel() for weight in weights]), dtype=np.float64)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        return np.searchsorted(self.cumulative, (1 - random.random(count)) * self.cumulative[-1])

    def locate(self, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each one's clip and frame, and its spot as (pick, [row, column])."""
        clips = np.searchsorted(self._starts, picks, side="right") - 1
        _, rows, columns = self.shapes[clips].T
        frames, within = np.divmod(picks - self._starts[clips], rows * columns)
        return clips, frames, np.stack(np.divmod(within, columns), axis=1)


def _load(
    record: Observations,
    span: Span,
    needs: Needs,
    scale: Scaler | None,
    spots: Callable[[int], int],
    values: Tensor,
) -> Clip:
    """Fill `values` a few frames at a time, so that reading takes little memory beside them."""
    times = span.last - np.arange(span.length)[::-1] * step_of(record).to_timedelta64()
    at_once = max(1, _CELLS_PER_READ // values[:, 0].numel())
    present, wetness = [], []
    for first in range(0, span.length, at_once):
        some = times[first : first + at_once]
        windows = cut_windows(record, Cases(some[-1:]), needs.model_copy(update={"history": len(some)}))
        rain = windows.values["rain"][0]
        for plane, name in zip(values, needs.variables, strict=True):
            frames = windows.values[name][0]
            plane[first : first + at_once] = torch.from_numpy(
                scale(name, frames) if scale and name != "rain" else frames
            )
        present.append(windows.frames_present(needs)[0])
        wetness.append(_wetness(rain, spots))

    barred = record["time"].values[~record[IN_PART].values] if IN_PART in record.coords else times[:0]
    stops = np.append(np.flatnonzero(np.isin(times, barred)), span.length)
    numbers = np.arange(span.length)
    ahead = stops[np.searchsorted(stops, numbers, side="right").clip(max=len(stops) - 1)] - numbers - 1
    is_present = np.concatenate(present)
    ahead[~(is_present & np.append(False, is_present[:-1]))] = 0
    return Clip(span.record, times, is_present, ahead, np.concatenate(wetness), replace(windows, values={}))


def _wetness(rain: np.ndarray, spots: Callable[[int], int]) -> np.ndarray:
    size = [spots(side) for side in rain.shape[:0:-1]]
    stride = 1 if min(rain.shape[1:]) < _THINNED_FROM else 4
    weights = np.nan_to_num(np.log1p(rain[:, ::stride, ::stride]) + np.float32(DRY_WEIGHT), copy=False)
    return np.stack([cv2.resize(weight, size, interpolation=cv2.INTER_AREA) for weight in weights])
