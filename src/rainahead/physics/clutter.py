"""Ground echoes, which rise out of their surroundings more steeply than rain does."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

_SUSPECT_MMH, _IMPOSSIBLE_MMH = 100.0, 400.0
_LEAST_SPIKE_MMH = 4.0
# A spike is the cells around a peak that reach this share of it, if they end within so many cells.
_SPIKE_SHARE, _SPIKE_REACH = 0.2, 7
# Steepness is a patch's mean rate over that of its rim. The core of a storm often reaches 10.
_SPIKE_STEEPNESS, _CLIFF_STEEPNESS, _SHEER_STEEPNESS = 5.0, 25.0, 50.0
_SHEER_MMH = 25.0
_STANDING_FRAMES, _STEADY_FRAMES = 3, 5
_STEADY_SPREAD = 0.1
_POOR_QUALITY, _GOOD_QUALITY, _LEAST_GOOD_SHARE, _POOR_STEEPNESS = 0.3, 0.5, 0.7, 3.0


class Spikes(NamedTuple):
    """The cells of small patches that tower over their rim."""

    cells: np.ndarray
    """Positions in the flattened frame, ascending."""
    rate: np.ndarray
    mean: np.ndarray
    rim: np.ndarray
    """The mean rates of each cell's patch, and of the cells that touch that patch."""


_NO_SPIKES = Spikes(np.zeros(0, np.intp), *np.zeros((3, 0), np.float32))


def find_clutter(rain: np.ndarray, spikes: Sequence[Spikes]) -> tuple[np.ndarray, np.ndarray]:
    """The cells of a frame that hold clutter, and the rain around each, from the spikes of recent frames.

    Those end with this frame's own. Clutter is sheer, or is a spike in the same cells time after time:
    with a cliff for its edge, or at a steadier rate than a storm that stands still can keep.
    """
    if not spikes or not len(every := np.concatenate([own.cells for own in spikes])):
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    _, rate, mean, rim = (np.concatenate(field) for field in zip(*spikes, strict=True))
    cells, which = np.unique(every, return_inverse=True)
    frames, rates, squares, means, rims = (
        np.bincount(which, own) for own in (None, rate, rate**2, mean, rim)
    )
    is_steady = frames * squares <= (1 + _STEADY_SPREAD**2) * rates**2
    stands = (frames >= _STANDING_FRAMES) & (means >= _CLIFF_STEEPNESS * rims)
    stands |= (frames >= _STEADY_FRAMES) & is_steady
    now = spikes[-1]
    is_sheer = (now.mean >= _SHEER_MMH) & (now.mean >= _SHEER_STEEPNESS * now.rim)
    # Where a storm has come over the clutter, only the clutter's own rate is taken off.
    own = np.zeros(len(cells), np.float32)
    np.maximum.at(own, which, np.where(mean >= _CLIFF_STEEPNESS * rim, rate, (rates / frames)[which]))
    stands[np.searchsorted(cells, now.cells[is_sheer])] = True
    cells, own = cells[stands], own[stands]
    if not len(cells):
        return cells, own
    rows, columns = np.divmod(cells[:, None], rain.shape[1])
    down, across = np.mgrid[-4:5, -4:5].reshape(2, -1)
    square = _flat(rain, rows + down, columns + across)
    around = np.where(np.isin(square, cells), np.nan, rain.take(square))
    around = np.sort(around, axis=1)[np.arange(len(cells)), (around == around).sum(axis=1) // 2]
    is_above = rain.take(cells) > 2 * around
    return cells[is_above], np.maximum(around, rain.take(cells) - own)[is_above]


def find_spikes(rain: np.ndarray) -> Spikes:
    """Of one frame in mm/h. A young shower can be one too, so a spike is not yet clutter."""
    rows, columns = _lone_peaks(rain)
    if not rows.size:
        return _NO_SPIKES
    # A square around each peak, one below the other, so that one call finds all patches.
    offsets = np.arange(-_SPIKE_REACH, _SPIKE_REACH + 1)
    cells = _flat(rain, rows[:, None, None] + offsets[:, None], columns[:, None, None] + offsets)
    around, side = rain.take(cells), len(offsets)
    is_high = around >= _SPIKE_SHARE * rain[rows, columns][:, None, None]
    labels = cv2.connectedComponents(is_high.view(np.uint8).reshape(-1, side))[1].reshape(around.shape)
    patch = labels == labels[:, _SPIKE_REACH, _SPIKE_REACH, None, None]
    is_closed = ~(patch[:, :: side - 1].any(axis=(1, 2)) | patch[:, :, :: side - 1].any(axis=(1, 2)))
    if not is_closed.any():
        return _NO_SPIKES
    cells, around, patch = cells[is_closed], around[is_closed], patch[is_closed]
    grown = cv2.dilate(patch.view(np.uint8).reshape(-1, side), np.ones((3, 3), np.uint8))
    rim = grown.reshape(patch.shape).view(bool) & ~patch & (around == around)
    parts = np.stack([patch, rim], axis=1).reshape(len(patch), 2, -1).astype(np.float32)
    counts = parts.sum(axis=2)
    totals = np.einsum("pkc,pc->pk", parts, np.fmax(around, 0).reshape(len(patch), -1))
    own, beside = (totals / np.maximum(counts, 1)).T
    patch &= ((counts[:, 1] > 0) & (own >= _SPIKE_STEEPNESS * beside))[:, None, None]
    found, first = np.unique(cells[patch], return_index=True)
    peak = np.flatnonzero(patch)[first] // side**2
    return Spikes(found, rain.take(found), own[peak], beside[peak])


def _lone_peaks(rain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of local maxima from which the rain soon falls away in all four directions."""
    cells = np.flatnonzero(rain >= _LEAST_SPIKE_MMH)
    ways = np.array([1, rain.shape[1], -1, -rain.shape[1]])[:, None]
    own, beside = rain.take(cells), rain.take(cells + ways, mode="wrap")
    is_peak = ~((beside[:2] >= own) | (beside[2:] > own)).any(axis=0)  # one corner of a plateau will do
    cells, own = cells[is_peak], own[is_peak]
    beyond = rain.take(cells + ways * np.arange(1, _SPIKE_REACH + 1)[:, None, None], mode="wrap")
    return np.divmod(cells[~(beyond * _SPIKE_STEEPNESS > own).all(axis=0).any(axis=0)], rain.shape[1])


def _flat(rain: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Positions in the flattened frame. Beyond the border its last cell stands in."""
    height, width = rain.shape
    return np.minimum(np.maximum(rows, 0), height - 1) * width + np.minimum(np.maximum(columns, 0), width - 1)


def find_extremes(rain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells, in patches of any size, that are far too heavy for the rain around them, and that rain."""
    cells, mean, rim = _patches(rain, rain > _SUSPECT_MMH)
    is_cliff = mean >= _CLIFF_STEEPNESS * rim
    is_clutter = is_cliff | (rain.take(cells) > _IMPOSSIBLE_MMH)
    return cells[is_clutter], np.where(is_cliff, rim, _SUSPECT_MMH)[is_clutter].astype(np.float32)


def find_distrusted(rain: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """The cells of echoes that the provider's index, from 0 to 1, calls poor and that stand out as well.

    Some indexes fall with the distance from the radar, and rate most real rain 0. Those say nothing here.
    """
    if np.count_nonzero(quality >= _GOOD_QUALITY) < _LEAST_GOOD_SHARE * np.count_nonzero(quality >= 0):
        return np.zeros(0, np.intp)
    cells, mean, rim = _patches(rain, (quality < _POOR_QUALITY) & (rain > 0))
    return cells[mean > _POOR_STEEPNESS * rim]


def _patches(rain: np.ndarray, is_chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen cells, with the mean rates of each one's patch and of its rim, which is NaN if not seen."""
    if not len(cells := np.flatnonzero(is_chosen)):
        return cells, np.zeros(0), np.zeros(0)
    rows, columns = np.divmod(cells, rain.shape[1])
    # Most rows hold none of the cells, and one empty row keeps patches apart as well as many.
    used, which = np.unique(np.concatenate([rows, np.minimum(rows + 1, len(rain) - 1)]), return_inverse=True)
    patch = cv2.connectedComponents(is_chosen[used].view(np.uint8))[1][which[: len(cells)], columns]
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
    square = _flat(rain, rows + down, columns + across)
    around = rain.take(square)
    in_rim = ~is_chosen.take(square) & (around == around)
    sums = (None, rain.take(cells), in_rim.sum(axis=0), np.where(in_rim, around, 0).sum(axis=0))
    count, total, rim_count, rim_total = (np.bincount(patch, own)[patch] for own in sums)
    return cells, total / count, rim_total / np.where(rim_count > 0, rim_count, np.nan)
