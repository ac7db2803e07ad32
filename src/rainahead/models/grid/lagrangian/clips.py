"""Runs of frames held in one flat tensor, from which a whole batch of crops is one lookup."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.windows import IN_PART, Cases, cut_windows
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.grid.lagrangian.network import HISTORY
from rainahead.physics.motion import estimate_motion

_SPOT = 32  # cells along each side of the squares among which crops are centred
_ISSUES_PER_CLIP = 24
_DRY_WEIGHT = 0.004


@dataclass
class Clip:
    """Consecutive frames of one record, on its regular step."""

    record: int
    values: np.ndarray
    """(variable, frame, y, x), float16, with the rain first."""
    times: np.ndarray
    ahead: np.ndarray
    """Per frame: how many of the frames after it may be targets; 0 if it cannot be an issue time."""
    wetness: np.ndarray
    """(frame, spot row, spot column). It looks at the issue time alone: choosing crops by their
    targets would bias the probabilities."""
    step_minutes: float
    cell_km: float


class Clips:
    def __init__(
        self,
        records: Sequence[Observations],
        needs: Needs,
        *,
        scale: Callable[[str, np.ndarray], np.ndarray],
        most_values: float,
        block: int,
        device: torch.device,
    ) -> None:
        """Records too large for `most_values` give evenly spread clips, so memory does not grow with them."""
        total = sum(record["rain"].size for record in records) * len(needs.variables)
        share = min(1.0, most_values / max(total, 1))
        self.clips = [
            clip
            for number, record in enumerate(records)
            for span in _spans(record, needs, share)
            if (clip := _load(number, record, span, needs, scale)).ahead.any()
        ]
        self.block, self.device = block, device
        self.shapes = np.array([clip.values.shape[1:] for clip in self.clips]).reshape(-1, 3)
        self.starts = np.cumsum([0, *(clip.values.size for clip in self.clips)])
        flat = np.empty(self.starts[-1], np.float16)
        for clip, (start, stop) in zip(self.clips, itertools.pairwise(self.starts), strict=True):
            flat[start:stop] = clip.values.ravel()
            clip.values = flat[start:stop].reshape(clip.values.shape)
        self.values = torch.from_numpy(flat).to(device)

        self.motion_shapes = -(-self.shapes[:, 1:] // block)
        self.motion_starts = np.cumsum([0, *(2 * self.shapes[:, 0] * self.motion_shapes.prod(axis=1))])
        self.motion = torch.zeros(int(self.motion_starts[-1]), dtype=torch.float16, device=device)
        self._with_motion: set[tuple[int, int]] = set()

    def __len__(self) -> int:
        return len(self.clips)

    def locate_motion(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Where each issue time's motion starts in `motion`. It is estimated when first asked for."""
        lacking = list(set(zip(clips.tolist(), frames.tolist(), strict=True)) - self._with_motion)
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for issue, velocity in zip(lacking, threads.map(self._estimate, lacking), strict=True):
                start = self.motion_starts[issue[0]] + issue[1] * velocity.size
                self.motion[start : start + velocity.size] = torch.from_numpy(velocity).flatten()
                self._with_motion.add(issue)
        return self.motion_starts[clips] + frames * 2 * self.motion_shapes[clips].prod(axis=1)

    def _estimate(self, issue: tuple[int, int]) -> np.ndarray:
        clip, frame = self.clips[issue[0]], issue[1]
        past = torch.from_numpy(clip.values[0, max(0, frame - 4) : frame + 1]).float().numpy()
        motion = estimate_motion(past, step_minutes=clip.step_minutes, cell_km=clip.cell_km)
        return np.moveaxis(motion.on_blocks(self.block), -1, 0)


def _spans(record: Observations, needs: Needs, share: float) -> Iterator[tuple[np.datetime64, int]]:
    """The last stamp and the length of each clip. A long gap ends one."""
    step, times = step_of(record), record["time"].values
    if IN_PART in record.coords:
        times = times[max(0, int(record[IN_PART].values.argmax()) - HISTORY) :]
    numbers = (times - times[0]) // step.to_timedelta64()
    if share < 1:
        length = HISTORY + math.ceil((needs.lead or step) / step) + _ISSUES_PER_CLIP
        count = math.ceil(share * len(times) / length)
        firsts = np.linspace(0, max(0, len(times) - length), 2 * count + 1)[1::2].astype(int)
        rows = np.unique(np.minimum(firsts[:, None] + np.arange(length), len(times) - 1))
        times, numbers = times[rows], numbers[rows]
    for run in np.split(np.arange(len(times)), np.flatnonzero(np.diff(numbers) > 3) + 1):
        yield times[run[-1]], int(numbers[run[-1]] - numbers[run[0]]) + 1


def _load(
    number: int,
    record: Observations,
    span: tuple[np.datetime64, int],
    needs: Needs,
    scale: Callable[[str, np.ndarray], np.ndarray],
) -> Clip:
    last, length = span
    windows = cut_windows(record, Cases(np.array([last])), needs.model_copy(update={"history": length}))
    rain = windows.values["rain"][0]
    values = torch.empty((len(needs.variables), *rain.shape), dtype=torch.float16)
    for plane, name in zip(values, needs.variables, strict=True):
        plane.copy_(torch.from_numpy(rain if name == "rain" else scale(name, windows.values[name][0])))

    times = last - np.arange(length)[::-1] * windows.step.to_timedelta64()
    barred = record["time"].values[~record[IN_PART].values] if IN_PART in record.coords else times[:0]
    stops = np.append(np.flatnonzero(np.isin(times, barred)), length)
    frames = np.arange(length)
    ahead = stops[np.searchsorted(stops, frames, side="right").clip(max=len(stops) - 1)] - frames - 1
    present = windows.frames_present(needs)[0]
    ahead[~(present & np.append(False, present[:-1]))] = 0
    return Clip(number, values.numpy(), times, ahead, _wetness(rain), **scales_of(windows))


def _wetness(rain: np.ndarray) -> np.ndarray:
    spots = [math.ceil(size / _SPOT) for size in rain.shape[:0:-1]]
    stride = 1 if min(rain.shape[1:]) < 2 * _SPOT else 4
    weights = np.nan_to_num(np.log1p(rain[:, ::stride, ::stride]) + np.float32(_DRY_WEIGHT), copy=False)
    return np.stack([cv2.resize(weight, spots, interpolation=cv2.INTER_AREA) for weight in weights])
