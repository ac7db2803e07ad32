"""Radar reflectivity and rain rate."""

import math

import numpy as np

MARSHALL_PALMER = (200.0, 1.6)
# The floor of the usual radar scales, which stands for no echo.
NO_ECHO_DBZ = -30.0


def rain_rate_mmh(dbz: np.ndarray, zr: tuple[float, float] = MARSHALL_PALMER) -> np.ndarray:
    """Invert Z = a R^b. No echo is dry, and NaN stays NaN."""
    a, b = zr
    with np.errstate(over="ignore"):
        rate = np.exp(np.maximum(dbz, NO_ECHO_DBZ) * (math.log(10) / 10 / b) - math.log(a) / b)
    rate *= dbz > NO_ECHO_DBZ
    return rate
