"""The one definition of an event: a value that reaches its threshold."""

import numpy as np
from numpy.typing import ArrayLike

# Unpacking and summing in float32 can leave 0.5 mm at 0.49999997. No instrument resolves this share.
_ROUNDING = 1e-5


def least_value(thresholds: ArrayLike) -> np.ndarray:
    """The smallest float32 that counts as reaching each threshold."""
    return (np.asarray(thresholds, np.float64) * (1 - _ROUNDING)).astype(np.float32)


def reaches(values: np.ndarray, threshold: ArrayLike) -> np.ndarray:
    """`values >= threshold`, safe against rounding. NaN is no event."""
    return values >= least_value(threshold)
