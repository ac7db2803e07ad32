"""Ground echoes and interference, which radar reports as hundreds of mm/h."""

import cv2
import numpy as np

_SUSPECT_MMH = 100.0
_IMPOSSIBLE_MMH = 400.0
# A real core of over 100 mm/h is ringed by heavy rain; clutter rises out of little or nothing.
_LEAST_RING_MMH = 12.0


def without_clutter(frames: np.ndarray) -> np.ndarray:
    """Rain (..., y, x) in mm/h, with each patch of clutter replaced by the rain around it."""
    flat = frames.reshape(-1, *frames.shape[-2:])
    suspects = np.flatnonzero(np.fmax.reduce(flat, axis=(1, 2)) > _SUSPECT_MMH)
    if not suspects.size:
        return frames
    cleaned = flat.copy()
    for index in suspects:
        _clean(cleaned[index])
    return cleaned.reshape(frames.shape)


def _clean(rain: np.ndarray) -> None:
    is_suspect = rain > _SUSPECT_MMH
    count, labels = cv2.connectedComponents(is_suspect.view(np.uint8))
    rows, columns = np.nonzero(is_suspect)
    patch, own = labels[rows, columns].astype(np.intp), rain[rows, columns]
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    around = rain[np.clip(rows + down, 0, rain.shape[0] - 1), np.clip(columns + across, 0, rain.shape[1] - 1)]
    in_ring = around <= _SUSPECT_MMH
    ring_cells = np.bincount(patch, in_ring.sum(axis=0), count)[patch]
    ring = np.bincount(patch, np.where(in_ring, around, 0).sum(axis=0), count)[patch] / np.maximum(
        ring_cells, 1
    )
    is_clutter = (own > _IMPOSSIBLE_MMH) | ((ring < _LEAST_RING_MMH) & (ring_cells > 0))
    rain[rows, columns] = np.where(is_clutter, np.where(ring < _LEAST_RING_MMH, ring, _SUSPECT_MMH), own)
