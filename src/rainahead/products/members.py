"""Chances, means and ranges from an ensemble. Members lie along the first axis, and a missing one is dry."""

import numpy as np

from rainahead.scores.events import reaches

_RANGE_QUANTILES = (0.1, 0.9)


def chance_of(members: np.ndarray, threshold: float) -> np.ndarray:
    """The share of the members that reach the threshold."""
    count = np.zeros(members.shape[1:], np.int16)
    for member in members:  # one at a time, as all of a grid's at once would not fit in memory
        count += reaches(member, threshold)
    return count / np.float32(len(members))


def mean_of(members: np.ndarray) -> np.ndarray:
    """The members' mean, which is missing only where they all are."""
    total, is_missing = np.zeros(members.shape[1:], np.float32), np.ones(members.shape[1:], bool)
    for member in members:
        total += np.fmax(member, 0)
        is_missing &= np.isnan(member)
    total[is_missing] = np.nan
    return total / np.float32(len(members))


def range_of(members: np.ndarray) -> np.ndarray:
    """The low and the high end, along a new first axis, of the range that holds 80% of the members."""
    return np.quantile(members, _RANGE_QUANTILES, axis=0)
