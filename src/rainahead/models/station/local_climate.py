"""The local climate as predictors. A short record leaves them near those of a middling climate."""

from collections.abc import Iterator, Mapping
from datetime import timedelta

import numpy as np

from rainahead.data.climate import HEAVY_MM, SOON

CLIMATE = timedelta(days=90)
# What is assumed with no record: the share of wet hours, and of those the share that follow a wet one,
# the mean logarithm of their mm, and the shares with heavy rain.
_WET, _AGAIN, _LOG_MM, _HEAVY = 0.07, 0.6, -0.1, (0.22, 0.07, 0.025)
# How many hours, and how many wet hours, those assumptions are worth.
_PRIOR_HOURS, _PRIOR_WET_HOURS = 240, 20


def climate_features(counts: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    def of_wet_hours(name: str, usual: float) -> np.ndarray:
        return (counts[name] + usual * _PRIOR_WET_HOURS) / (counts["wet"] + _PRIOR_WET_HOURS)

    yield "wet", (counts["wet"] + _WET * _PRIOR_HOURS) / (counts["hours"] + _PRIOR_HOURS)
    yield "wet_again", of_wet_hours("wet_again", _AGAIN)
    yield "intensity", of_wet_hours("log_mm", _LOG_MM)
    yield "wet_soon", of_wet_hours("wet_soon", len(SOON) / 24)
    for mm, usual in zip(HEAVY_MM, _HEAVY, strict=True):
        yield f"over_{mm}", of_wet_hours(f"over_{mm}", usual)
