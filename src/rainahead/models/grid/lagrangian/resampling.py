"""Radar that is finer or faster than what the weights learned from is thinned, and the forecast enlarged."""

import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from rainahead.data.geometry import mean_side_km
from rainahead.data.needs import Needs
from rainahead.data.windows import Windows


@dataclass(frozen=True)
class Resampling:
    cells: int
    """Along each side of one of the network's cells."""
    frames: int
    """In one of the network's steps."""

    @classmethod
    def of(cls, windows: Windows, needs: Needs) -> Self:
        ratio = (needs.finest_km or 0) / mean_side_km(windows.cell_km)
        return cls(math.ceil(ratio - 1e-6) if ratio > 1 else 1, needs.stride(windows.step))

    def thin(self, windows: Windows) -> Windows:
        values = {name: self._pooled(self._spaced(frames)) for name, frames in windows.values.items()}
        height, width = windows.cell_km
        return replace(
            windows,
            values=values,
            step=windows.step * self.frames,
            cell_km=(height * self.cells, width * self.cells),
        )

    def room_for(self, fine: np.ndarray) -> np.ndarray:
        """An array on the network's cells, which is `fine` itself if they are the same."""
        if self.cells == 1:
            return fine
        return np.empty((*fine.shape[:-2], *(-(-size // self.cells) for size in fine.shape[-2:])), np.float32)

    def enlarge(self, coarse: np.ndarray, fine: np.ndarray) -> None:
        """Fill `fine`, (..., y, x), by interpolation."""
        if coarse is fine:
            return
        rows, columns = fine.shape[-2:]
        for index in np.ndindex(fine.shape[:-2]):
            fine[index] = cv2.resize(coarse[index], None, fx=self.cells, fy=self.cells)[:rows, :columns]

    def _spaced(self, frames: np.ndarray) -> np.ndarray:
        """Every so many frames, back from the newest."""
        return frames[:, (frames.shape[1] - 1) % self.frames :: self.frames]

    def _pooled(self, frames: np.ndarray) -> np.ndarray:
        """The mean of the cells that were seen."""
        if self.cells == 1:
            return frames
        sums = np.zeros((2, *self.room_for(frames).shape), np.float32)
        for row, column in np.ndindex(self.cells, self.cells):
            some = frames[..., row :: self.cells, column :: self.cells]
            total, count = sums[..., : some.shape[-2], : some.shape[-1]]
            is_seen = ~np.isnan(some)
            np.add(total, some, out=total, where=is_seen)
            count += is_seen
        with np.errstate(invalid="ignore"):
            return sums[0] / sums[1]
