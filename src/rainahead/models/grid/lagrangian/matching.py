"""The one map that holds as much rain, at each intensity, as the forecast expects.

This is probability matching (Ebert 2001), done region by region. The cells are ranked by a guess at their
rain. Each then takes the value that is expected to be exceeded on as much ground as the cells above it
cover. Regions overlap and fade out, so there are no seams, and rain far away changes nothing.
"""

import itertools
import math
from collections.abc import Iterable

import cv2
import numpy as np

from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH, LOG_KNOTS
from rainahead.models.grid.lagrangian.fields import pooled
from rainahead.runtime.threads import in_threads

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
_GUESSES = _LEAST_RANKING * np.exp(np.arange(_RANKS) / _RANKS_PER_LOG)
_MOST_SCALING, _WATER_LEEWAY = 1.3, 1.1
_LOG_LEVELS = np.log(LEVELS, dtype=np.float32)
_FEWEST_CELLS = 25.0  # the map's highest value is one that is expected on this much ground


def match(
    ranking: np.ndarray,
    chances: Iterable[np.ndarray],
    mean: np.ndarray,
    out: np.ndarray,
    *,
    leeway: float = 1,
) -> None:
    """Fill `out` from `ranking`, which is a guess at each cell's value, and may be `out` itself.

    `chances` of LEVELS, (level, y, x), and the `mean` are given at every STRIDE cells. The guess stands as
    far as the areas stay within a factor of `leeway` of what is expected, and the water within a tenth.
    """
    with np.errstate(divide="ignore"):
        ranks = np.log(ranking, out=out)
    ranks -= math.log(_LEAST_RANKING)
    ranks *= _RANKS_PER_LOG
    ranks.clip(0, _RANKS - 1.001, out=ranks)
    own_counts = _count_ranks(ranks)
    counts = _around(own_counts)
    cells = counts.sum(axis=-1, keepdims=True)
    above = np.hypot(cells - counts.cumsum(axis=-1) + counts / 2, np.minimum(_FEWEST_CELLS, cells / 8))
    sampled = itertools.chain([np.ones_like(mean), mean], chances)
    sums = _around(np.dstack([_tile_sums(samples) for samples in sampled]))
    water, expected = np.split(sums[..., 1:] / sums[..., :1], [1], axis=-1)
    shares, expected = np.log(above / cells), np.log(expected + np.float32(1e-12))
    values = _GUESSES.clip(*(_values_at(shares + way * math.log(leeway), expected) for way in (1, -1)))
    # The water of the long shots that were left out goes to the rain that is drawn.
    drawn = _around((own_counts * values).sum(axis=-1, keepdims=True)) / cells
    slack = min(leeway, _WATER_LEEWAY)
    water = drawn.clip(water / slack, water * slack)
    values *= np.clip(water / (drawn + np.float32(1e-9)), 1 / _MOST_SCALING, _MOST_SCALING)
    _look_up(ranks, values.clip(max=LEVELS[-1]).astype(np.float32))


def _tile_sums(samples: np.ndarray) -> np.ndarray:
    side = _TILE // STRIDE
    bottom, right = (-size % side for size in samples.shape)
    whole = cv2.copyMakeBorder(samples, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
    return side**2 * pooled(whole[None, None], side)[0, 0]


def _around(tiles: np.ndarray) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-_REACH_TILES, _REACH_TILES + 1) / _WINDOW_TILES) ** 2)
    tiles = np.ascontiguousarray(tiles, np.float32)
    return cv2.sepFilter2D(tiles, -1, weights, weights, borderType=cv2.BORDER_CONSTANT).reshape(tiles.shape)


def _count_ranks(ranks: np.ndarray) -> np.ndarray:
    """Per tile and whole rank. A cell is shared between the two ranks on either side of its own."""
    tiles = np.arange(ranks.shape[1]) // _TILE
    cells = np.bincount(tiles)

    def in_row(top: int) -> np.ndarray:
        band = ranks[top : top + _TILE]
        is_wet = band > 0
        rank = band[is_wet]
        lower = rank.astype(np.intp)
        bins = lower + np.broadcast_to(_RANKS * tiles, band.shape)[is_wet]
        counts, passed_on = (
            np.bincount(bins, shares, len(cells) * _RANKS) for shares in (None, rank - lower)
        )
        shared = (counts - passed_on + np.roll(passed_on, 1)).reshape(-1, _RANKS)
        shared[:, 0] += len(band) * cells - counts.reshape(-1, _RANKS).sum(axis=1)
        return shared

    return np.array(in_threads(in_row, range(0, len(ranks), _TILE)), np.float32)


def _values_at(log_shares: np.ndarray, log_expected: np.ndarray) -> np.ndarray:
    """Per tile and rank, the value that is expected on this share of the ground."""
    level = np.zeros(log_shares.shape, np.uint8)
    for higher in range(1, len(LEVELS) - 1):
        level += log_shares <= log_expected[..., higher, None]
    start, end = (np.take_along_axis(log_expected, level + after, axis=-1) for after in (0, 1))
    along = ((start - log_shares) / np.maximum(start - end, 1e-6)).clip(0, 1)
    values = np.exp(_LOG_LEVELS[level] + along * np.diff(_LOG_LEVELS)[level])
    values *= log_shares <= log_expected[..., :1]
    values[..., 0] = 0
    return values


def _look_up(ranks: np.ndarray, values: np.ndarray) -> None:
    """Put values in the place of the ranks. It is linear between ranks, and between the tiles' centres."""
    down, across = (((np.arange(size, dtype=np.float32) + 0.5) / _TILE - 0.5).clip(0) for size in ranks.shape)
    across = np.tile(across, (2 * _TILE, 1))

    def fill(upper: int) -> None:
        rows = slice(*np.searchsorted(down, [upper, upper + 1]))
        if not (band := ranks[rows]).any():
            return
        top, bottom = (
            cv2.remap(values[row], band, across[: len(band)], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            for row in (upper, min(upper + 1, len(values) - 1))
        )
        top += (down[rows, None] - upper) * (bottom - top)
        np.multiply(top, top >= KNOTS_MMH[0], out=band)

    in_threads(fill, range(len(values)))
