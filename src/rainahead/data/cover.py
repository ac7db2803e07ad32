"""How much of each cell a polygon covers, exactly, for many polygons at once.

Each side is cut where it crosses a line of the grid. A piece that goes down adds the area to its right, and
one that goes up takes it away, so a running sum along each row leaves what is inside.
"""

import numpy as np

from rainahead.runtime.errors import RainaheadError

_MOST_CELLS = 10**8
_ROUNDING = 1e-6


def cover(
    starts: np.ndarray, ends: np.ndarray, owners: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each cell that a polygon touches: that polygon, the flat cell and the covered share of it.

    The fourth result is each polygon's area in cells, with what lies beyond the grid. The sides run from
    `starts` to `ends`, (side, [column, row]), outlines one way round and holes the other. `owners` numbers
    their polygons, ascending and without a gap.
    """
    size = np.array(shape[::-1])
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    low = np.floor(np.minimum.reduceat(starts, firsts)).clip(0, size - 1).astype(np.int64)
    high = np.floor(np.maximum.reduceat(starts, firsts)).clip(0, size - 1).astype(np.int64)
    widths, heights = (high - low + (2, 1)).T  # a spare column brings each row's sum back to 0
    offsets = np.r_[0, np.cumsum(widths * heights)]
    if offsets[-1] > _MOST_CELLS:
        raise RainaheadError(
            f"The boxes around the polygons hold {offsets[-1]:,} cells; the limit is {_MOST_CELLS:,}. "
            "Give fewer polygons at a time."
        )
    across = (starts[:, 0] + ends[:, 0]) / 2 - starts[firsts, 0][owners]
    areas = np.bincount(owners, across * (starts[:, 1] - ends[:, 1]))
    for axis in (0, 1):
        starts, ends, owners = _cut(starts, ends, owners, axis, size[axis])
    starts, ends = starts.clip(0, size), ends.clip(0, size)
    middles, fall = (starts + ends) / 2, (ends[:, 1] - starts[:, 1]) * np.sign(areas)[owners]
    cells = np.floor(middles).astype(np.int64).clip(low[owners], high[owners])
    column, row = (cells - low[owners]).T
    slots, to_left = offsets[owners] + row * widths[owners] + column, middles[:, 0] - cells[:, 0]
    covered = np.bincount(np.r_[slots, slots + 1], np.r_[fall * (1 - to_left), fall * to_left], offsets[-1])
    np.cumsum(covered, out=covered)
    slots = np.flatnonzero(covered > _ROUNDING**2)
    owners = np.searchsorted(offsets, slots, side="right") - 1
    row, column = np.divmod(slots - offsets[owners], widths[owners])
    is_real = (covered[slots] > _ROUNDING * np.minimum(np.abs(areas), 1)[owners]) & (areas[owners] != 0)
    is_real &= column < widths[owners] - 1
    flat = (row + low[owners, 1]) * shape[1] + column + low[owners, 0]
    return owners[is_real], flat[is_real], covered[slots[is_real]], np.abs(areas)


def _cut(
    starts: np.ndarray, ends: np.ndarray, owners: np.ndarray, axis: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sides in pieces that cross none of the lines from 0 to `size` along this axis."""
    first, last = (np.floor(corners[:, axis]).clip(-1, size).astype(np.int64) for corners in (starts, ends))
    counts = np.abs(last - first) + 1
    side = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(side)) - (np.cumsum(counts) - counts)[side]
    later = np.flatnonzero(number)
    own, crossed = side[later], number[later]
    lines = np.where(last[own] > first[own], first[own] + crossed, first[own] + 1 - crossed)
    span = ends[own] - starts[own]
    crossings = starts[own] + span * ((lines - starts[own, axis]) / span[:, axis])[:, None]
    starts, ends = starts[side], ends[side]
    starts[later] = ends[later - 1] = crossings
    return starts, ends, owners[side]
