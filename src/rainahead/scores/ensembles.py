"""Statistics of members: fair CRPS, spread and ranks."""

import numpy as np

# Cells are taken a few at a time, so that all their members stay in the processor's cache.
_VALUES_AT_ONCE = 2**17


def member_sums(members: np.ndarray, observed: np.ndarray, scored: np.ndarray) -> dict[str, np.ndarray]:
    """`members` has the realizations in front.

    A cell is scored on the members that it has, and is ranked only if it has all. With none it counts as dry.
    """
    size = len(members)
    members, observed = members.reshape(size, -1), observed.ravel()
    # Where the observation and all the members are dry there is no error, and no rank.
    wet = np.flatnonzero(((np.fmax.reduce(members) > 0) | (observed > 0)) & scored.ravel())
    totals, ranks = np.zeros(3), np.zeros(size + 1)
    stride = max(_VALUES_AT_ONCE // size, 1)
    for start in range(0, len(wet), stride):
        cells = wet[start : start + stride]
        errors = np.empty((size, len(cells)), np.float32)
        for member, row in zip(members, errors, strict=True):
            row[:] = member.take(cells)
        np.maximum(errors, 0, out=errors)
        errors -= observed[cells]
        if np.isnan(errors.sum()):
            present = np.count_nonzero(~np.isnan(errors), axis=0)
            for count in np.unique(present[(present > 0) & (present < size)]):
                totals += _distances(np.sort(errors[:, present == count], axis=0)[:count])
            errors[:, present == 0] = -observed[cells[present == 0]]
            errors = errors[:, (present == 0) | (present == size)]
        ranks += _ranks(errors)
        totals += _distances(errors)
    return {
        "crps": totals[0],
        "member_variance": totals[1],
        "member_squared_error": totals[2],
        "ranks": ranks,
    }


def _distances(errors: np.ndarray) -> tuple[float, float, float]:
    """Fair CRPS (Ferro 2014), variance, and the squared error of the members' mean."""
    size = len(errors)
    others = max(size - 1, 1)
    in_order = np.ascontiguousarray(errors.T)
    in_order.sort()
    # Between sorted members, the sum of all distances is a weighted sum of the members.
    between = (in_order @ np.arange(1 - size, size, 2, dtype=np.float32)).sum()
    mean = errors.mean(axis=0)
    deviations = (errors - mean).ravel()
    crps = (np.abs(errors).sum() - between / others) / size
    return crps, (deviations @ deviations) / others, mean @ mean


def _ranks(errors: np.ndarray) -> np.ndarray:
    """An observation that ties with some members is shared evenly among the ranks it could take."""
    lowest = (errors < 0).sum(axis=0, dtype=np.int16)
    past_highest = (errors <= 0).sum(axis=0, dtype=np.int16) + 1
    share, size = 1 / (past_highest - lowest), len(errors) + 2
    return np.cumsum(np.bincount(lowest, share, size) - np.bincount(past_highest, share, size))[:-1]
