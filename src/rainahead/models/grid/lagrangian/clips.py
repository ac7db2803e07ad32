"""Clips in float16, with the motion at each issue time."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from rainahead.models.grid.clips import Clips, Scaler
from rainahead.models.grid.extrapolation import scales_of
from rainahead.models.grid.lagrangian.context import centre_of
from rainahead.physics.motion import estimate_motion

_SPOT = 32  # cells along each side of the squares among which crops are centred


class MovingClips(Clips):
    def __init__(self, *given: Any, scale: Scaler, block: int, device: torch.device) -> None:
        super().__init__(*given, spots=_spots, scale=scale, dtype=torch.float16, device=device)
        self.block, self.device = block, device
        self.centres = np.array([centre_of(clip.about) for clip in self.clips])
        self.scales = [scales_of(clip.about) for clip in self.clips]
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

    def _estimate(self, issue: tuple[int, int]) -> np.ndarray:
        clip, frame = issue
        past = self.frames(clip)[0, max(0, frame - 4) : frame + 1].cpu().float().numpy()
        return np.moveaxis(estimate_motion(past, **self.scales[clip]).on_blocks(self.block), -1, 0)


def _spots(side: int) -> int:
    return math.ceil(side / _SPOT)
