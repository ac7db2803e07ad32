"""Semi-Lagrangian advection: trace each cell back to where its rain is now, and interpolate once."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from rainahead.physics.motion import Motion


def advect(rain: np.ndarray, motion: Motion, steps: Sequence[int], out: np.ndarray) -> None:
    """Fill out[i] with `rain` moved on by steps[i]. Rain that would come from unseen cells is NaN."""
    rows, columns = rain.shape
    # Interpolating NaN would widen every hole, so the coverage travels on its own, to the nearest cell.
    is_seen = np.equal(rain, rain)
    filled = _spill_over_edges(rain, is_seen)
    coverage = np.where(is_seen, np.float32(0), np.float32(np.nan))
    cells = _centres(rows, columns)
    for moved, shift in zip(out, _trace_back(motion, steps), strict=True):
        origins = cv2.add(cv2.resize(shift, None, fx=motion.block, fy=motion.block)[:rows, :columns], cells)
        inside = cv2.remap(coverage, origins, None, cv2.INTER_NEAREST, borderValue=np.nan)
        np.add(
            cv2.remap(filled, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
            inside,
            out=moved,
        )


def _trace_back(motion: Motion, steps: Sequence[int]) -> Iterator[np.ndarray]:
    """For each count of steps, the way from each block back to its origin, in cells (midpoint rule)."""
    blocks = _centres(*motion.velocity.shape[:2])

    def velocity_at(shift: np.ndarray) -> np.ndarray:
        places = cv2.scaleAdd(shift, 1 / motion.block, blocks)
        return cv2.remap(motion.velocity, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    shift, velocity = np.zeros_like(motion.velocity), motion.velocity
    for step in range(1, max(steps) + 1):
        velocity = velocity_at(shift - 0.5 * velocity)
        shift = shift - velocity
        if step in steps:
            yield shift


def _spill_over_edges(rain: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Give unseen cells their seen neighbours' mean, so that interpolation does not take them as dry."""
    if is_seen.all():
        return rain
    filled = np.fmax(rain, np.float32(0))
    around = cv2.blur(filled, (3, 3)) / np.maximum(cv2.blur(is_seen.astype(np.float32), (3, 3)), 1e-3)
    return np.where(is_seen, filled, np.maximum(around, 0))


def _centres(rows: int, columns: int) -> np.ndarray:
    centres = np.empty((rows, columns, 2), np.float32)
    centres[..., 0], centres[..., 1] = np.arange(columns), np.arange(rows)[:, None]
    return centres
