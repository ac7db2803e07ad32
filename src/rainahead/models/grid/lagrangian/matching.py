"""The one map that holds as much rain, at each intensity, as the forecast expects.

This is probability matching (Ebert 2001), done region by region. The cells are ranked by their expected
rain. Each then takes the value that is expected to be exceeded on as much ground as the cells above it
cover. Regions overlap and fade out, so there are no seams, and rain far away changes nothing.
"""

import math

import cv2
import numba
import numpy as np

from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH, LOG_KNOTS

STRIDE = 4
"""Chances are needed at every so many cells."""
LEVELS_PER_GAP = 3
_GAPS = len(KNOTS_MMH) - 1
LEVELS = np.exp(
    np.interp(np.arange(LEVELS_PER_GAP * _GAPS + 1) / LEVELS_PER_GAP, np.arange(_GAPS + 1), LOG_KNOTS)
)
"""The values at which they are needed, in mm/h or mm."""
_TILE = 32
_WINDOW_TILES = 5.0  # the standard deviation of a region
_REACH_TILES = 6
_RANKS = 96
_LEAST_RANKING = 0.02  # a cell below it stays dry, or dry weather would be speckled with long shots
_RANKS_PER_LOG = (_RANKS - 1) / math.log(KNOTS_MMH[-1] / _LEAST_RANKING)
_MOST_SCALING = 1.3
_FEWEST_CELLS = 25.0  # the map's highest value is one that is expected on this much ground


def match(ranking: np.ndarray, chances: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from each cell's `ranking`, which is of the size of a mean.

    `chances` of LEVELS, (level, y, x), and the `mean` are given at every STRIDE cells.
    """
    with np.errstate(divide="ignore"):
        ranks = np.log(ranking * np.float32(1 / _LEAST_RANKING)) * np.float32(_RANKS_PER_LOG)
    own_counts = _count_ranks(ranks)
    counts = _around(own_counts)
    cells = counts.sum(axis=-1, keepdims=True)
    above = np.hypot(cells - counts.cumsum(axis=-1) + counts / 2, np.minimum(_FEWEST_CELLS, cells / 8))
    sums = _around(_tile_sums(np.concatenate([np.ones_like(mean)[None], mean[None], chances])))
    water, expected = np.split(sums[..., 1:] / sums[..., :1], [1], axis=-1)
    values = _values_at(np.log(above / cells), np.log(expected + np.float32(1e-12)), np.log(LEVELS))
    # The water of the long shots that were left out goes to the rain that is drawn.
    drawn = _around((own_counts * values).sum(axis=-1, keepdims=True)) / cells
    values *= np.clip(water / (drawn + np.float32(1e-9)), 1 / _MOST_SCALING, _MOST_SCALING)
    _look_up(ranks, values.clip(max=LEVELS[-1]).astype(np.float32), out)


def _tile_sums(samples: np.ndarray) -> np.ndarray:
    """(tile row, tile column, level)"""
    for axis in (1, 2):
        samples = np.add.reduceat(samples, np.arange(0, samples.shape[axis], _TILE // STRIDE), axis=axis)
    return np.moveaxis(samples, 0, -1)


def _around(tiles: np.ndarray) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-_REACH_TILES, _REACH_TILES + 1) / _WINDOW_TILES) ** 2)
    tiles = np.ascontiguousarray(tiles, np.float32)
    return cv2.sepFilter2D(tiles, -1, weights, weights, borderType=cv2.BORDER_CONSTANT).reshape(tiles.shape)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _count_ranks(ranks: np.ndarray) -> np.ndarray:
    """Per tile and whole rank. A cell is shared between the two ranks on either side of its own."""
    rows, columns = ranks.shape
    counts = np.zeros((-(-rows // _TILE), -(-columns // _TILE), _RANKS), np.float32)
    for row in range(rows):
        for column in range(columns):
            rank = min(max(ranks[row, column], np.float32(0)), np.float32(_RANKS - 1.001))
            own, lower = counts[row // _TILE, column // _TILE], int(rank)
            own[lower] += 1 - (rank - lower)
            own[lower + 1] += rank - lower
    return counts


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _values_at(log_shares: np.ndarray, log_expected: np.ndarray, log_levels: np.ndarray) -> np.ndarray:
    """Per tile and rank, the value that is expected on this share of the ground."""
    values = np.zeros_like(log_shares)
    for row, column in np.ndindex(log_shares.shape[:2]):
        expected, level = log_expected[row, column], 0
        for rank in range(1, _RANKS):
            share = log_shares[row, column, rank]
            if share > expected[0]:
                continue
            while level < len(log_levels) - 2 and share <= expected[level + 1]:
                level += 1
            along = min((expected[level] - share) / max(expected[level] - expected[level + 1], 1e-6), 1)
            values[row, column, rank] = math.exp(
                log_levels[level] + along * (log_levels[level + 1] - log_levels[level])
            )
    return values


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
def _look_up(ranks: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Linear between ranks, and between the centres of the four nearest tiles."""
    for row in range(ranks.shape[0]):
        upper, lower, down = _nearest_tiles(row, values.shape[0])
        line = values[upper] + down * (values[lower] - values[upper])
        for column in range(ranks.shape[1]):
            rank = min(ranks[row, column], np.float32(_RANKS - 1.001))
            if rank <= 0:
                out[row, column] = 0
                continue
            left, right, across = _nearest_tiles(column, values.shape[1])
            whole = int(rank)
            low = line[left, whole] + across * (line[right, whole] - line[left, whole])
            high = line[left, whole + 1] + across * (line[right, whole + 1] - line[left, whole + 1])
            value = low + (rank - whole) * (high - low)
            out[row, column] = value if value >= KNOTS_MMH[0] else 0


@numba.njit(nogil=True, cache=True, inline="always")
def _nearest_tiles(cell: int, count: int) -> tuple[int, int, float]:
    place = max((cell + 0.5) / _TILE - 0.5, 0.0)
    return int(place), min(int(place) + 1, count - 1), np.float32(place - int(place))  # type: ignore[return-value]
