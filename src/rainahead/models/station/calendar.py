"""The hour of the day and the time of the year, as predictors."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from rainahead.data.observations import Observations
from rainahead.data.windows import Windows
from rainahead.runtime.options import Options

_FEWEST_MONTHS_FOR_CYCLE = 9


class Clock(Options):
    """Local solar time if the training stations had a longitude, and UTC if not."""

    longitude: float | None = None
    """That of the training stations. It stands in at a station that has none."""

    @classmethod
    def fit(cls, records: Sequence[Observations]) -> Self:
        every = [
            east for record in records if "longitude" in record.coords for east in record["longitude"].values
        ]
        known = sorted(float(east) for east in every if np.isfinite(east))
        return cls(longitude=known[len(known) // 2] if known else None)

    def hours(self, windows: Windows) -> np.ndarray:
        if self.longitude is None:
            return utc_hour(windows.issue_times)
        own = solar_hour(windows)
        return np.where(np.isnan(own), (utc_hour(windows.issue_times) + self.longitude / 15) % 24, own)


def utc_hour(times: np.ndarray) -> np.ndarray:
    return (times - times.astype("datetime64[D]")) / np.timedelta64(1, "h")


def solar_hour(windows: Windows) -> np.ndarray:
    """Local mean solar time at the issue time; NaN where the longitude is unknown."""
    return (utc_hour(windows.issue_times) + windows.sites["longitude"] / 15) % 24


def month_index(times: np.ndarray) -> np.ndarray:
    """0 for January."""
    return times.astype("datetime64[M]").astype(np.int64) % 12


def yearly_terms(times: np.ndarray) -> np.ndarray:
    """(time, 3): one, and the cosine and sine of the time of year."""
    angle = 2 * np.pi * ((times - times.astype("datetime64[Y]")) / np.timedelta64(1, "D")) / 365.25
    return np.stack([np.ones_like(angle), np.cos(angle), np.sin(angle)], axis=1)


def fit_yearly_cycle(records: Sequence[Observations], name: str) -> tuple[float, float, float] | None:
    """The weights of `yearly_terms` for a variable; None if it was not measured for most of a year."""
    if not (means := [record[name].mean("station") for record in records if name in record]):
        return None
    values, times = (
        np.concatenate([mean.values for mean in means]),
        np.concatenate([mean["time"] for mean in means]),
    )
    seen = ~np.isnan(values)
    if len(np.unique(month_index(times[seen]))) < _FEWEST_MONTHS_FOR_CYCLE:
        return None
    return tuple(np.linalg.lstsq(yearly_terms(times[seen]), values[seen])[0].tolist())
