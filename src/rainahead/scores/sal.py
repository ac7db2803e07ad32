"""Structure, amplitude and location of the rain in a map (Wernli et al. 2008, with the threshold of 2009)."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from rainahead.scores.measures import ratio

# An object is a connected area above a fifteenth of the 95th percentile of its map's wet cells.
_SHARE, _QUANTILE = 1 / 15, 0.95


@dataclass(frozen=True)
class RainObjects:
    """What SAL compares, for each case. All but `total` are NaN for a dry map."""

    total: np.ndarray
    centre: np.ndarray
    """(2, case): the row and the column of the rain's centre of mass."""
    scatter: np.ndarray
    """The objects' mean distance from that centre."""
    volume: np.ndarray
    """The objects' mean of their rain over their peak, which is large for wide, flat ones."""

    @classmethod
    def of(cls, fields: np.ndarray) -> Self:
        """From (case, y, x) in float32, with no NaN and nothing below 0. Means are weighted by rain."""
        cases, rows, columns = fields.shape
        by_row, by_column = fields.sum(axis=2).astype(float), fields.sum(axis=1).astype(float)
        total = by_row.sum(axis=1)
        centre = ratio(np.stack([by_row @ np.arange(rows), by_column @ np.arange(columns)]), total)

        # All cases as one image, with an empty row after each.
        image = np.zeros((cases, rows + 1, columns), bool)
        is_object = np.greater_equal(fields, _thresholds(fields)[:, None, None], out=image[:, :rows])
        count, labels = cv2.connectedComponents(image.view(np.uint8).reshape(-1, columns), connectivity=4)
        cells = np.flatnonzero(image)
        label, rain = labels.ravel()[cells].astype(np.intp) - 1, fields[is_object]
        row, column = np.divmod(cells, columns)
        peak = np.zeros(count - 1, np.float32)
        np.maximum.at(peak, label, rain)
        mass = np.bincount(label, rain)
        row, column = (np.bincount(label, rain * along) / mass for along in (row, column))
        case = ((row + 0.5) // (rows + 1)).astype(np.intp)
        distance = np.hypot(row - case * (rows + 1) - centre[0, case], column - centre[1, case])

        def mean(values: np.ndarray) -> np.ndarray:
            return ratio(np.bincount(case, mass * values, cases), np.bincount(case, mass, cases))

        return cls(total, centre, mean(distance), mean(mass / peak))


def sal_sums(forecast: RainObjects, observed: RainObjects, scored: np.ndarray) -> dict[str, np.ndarray]:
    """Each component summed over the cases that have it, and the number of those."""
    diagonal = np.hypot(_extent(scored.max(axis=2)), _extent(scored.max(axis=1)))
    apart = np.hypot(*(forecast.centre - observed.centre)) + 2 * np.abs(forecast.scatter - observed.scatter)
    structure = ratio(forecast.volume - observed.volume, (forecast.volume + observed.volume) / 2)
    amplitude = ratio(forecast.total - observed.total, (forecast.total + observed.total) / 2)
    sums = {
        "sal_structure": np.nansum(structure),
        "sal_amplitude": np.nansum(amplitude),
        "sal_location": np.nansum(apart / diagonal),
        "both_wet": np.isfinite(structure).sum(),
        "either_wet": np.isfinite(amplitude).sum(),
    }
    return {name: np.asarray(value, np.float64) for name, value in sums.items()}


def _thresholds(fields: np.ndarray) -> np.ndarray:
    """Infinite for a dry case."""
    ordered = np.sort(fields.reshape(len(fields), -1))
    size, wet = ordered.shape[1], np.count_nonzero(ordered, axis=1)
    place = size - 1 - (1 - _QUANTILE) * (wet - 1).clip(0)
    low, high = (ordered[np.arange(len(fields)), side(place).astype(np.intp)] for side in (np.floor, np.ceil))
    least = (_SHARE * (low + place % 1 * (high - low))).astype(np.float32)
    return np.where(least > 0, least, np.float32("inf"))


def _extent(is_scored: np.ndarray) -> np.ndarray:
    """Per case, from the first scored cell along an axis to the last."""
    return is_scored.shape[1] - is_scored.argmax(axis=1) - is_scored[:, ::-1].argmax(axis=1)
