"""Summable statistics of forecasts against what came true. Every score is a function of these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rainahead.scores.ensembles import member_sums
from rainahead.scores.events import reaches
from rainahead.scores.probabilities import certain_sums, probability_sums

Sums = dict[str, np.ndarray]
_MEMBERS_IN_SPECTRUM = 2


@dataclass(frozen=True)
class Outlook:
    """One model's forecast of one quantity at one lead. Fields are (case, y, x) or (case,)."""

    best: np.ndarray
    mean: np.ndarray
    probability: np.ndarray | None = None
    """Thresholds in front. Without it, `best` stands in as a certainty."""
    members: np.ndarray | None = None
    """Realizations in front."""


class Truth:
    """What came true at one lead, prepared once for all the models that are scored against it."""

    def __init__(
        self, values: np.ndarray, scored: np.ndarray, thresholds: Sequence[float], scales: Sequence[int] = ()
    ) -> None:
        self.scored, self.thresholds = scored, thresholds
        self.cells = int(np.count_nonzero(scored))
        self.values = self.clean(values)
        self.events = [reaches(self.values, threshold) for threshold in thresholds]
        flat = self.values.ravel()
        self.own = {
            "cells": self.cells,
            "observed": flat.sum(),
            "observed_squares": flat @ flat,
            "events": [np.count_nonzero(events) for events in self.events],
        }
        self.neighbourhoods = self.spectrum = None
        if values.ndim == 3:
            from rainahead.scores.spatial import Neighbourhoods, Spectrum

            self.neighbourhoods = Neighbourhoods(self.events, scored, scales)
            self.spectrum = Spectrum(values.shape[1:])
            self.own |= {
                "observed_power": self.spectrum(self.values),
                "waves": self.spectrum.waves * len(values),
            }

    def clean(self, field: np.ndarray) -> np.ndarray:
        """Zero where missing or not scored. A cell that is zero on both sides adds nothing to any sum."""
        cleaned = np.fmax(field, np.float32(0), dtype=np.float32)
        if self.cells < self.scored.size:
            cleaned *= self.scored
        return cleaned


def sums_of(outlook: Outlook, truth: Truth) -> Sums:
    """The statistics of one forecast. A missing forecast counts as dry."""
    best = truth.clean(outlook.best)
    said = [reaches(best, threshold) for threshold in truth.thresholds]
    sums = {
        **truth.own,
        **_error_sums(best if outlook.mean is outlook.best else truth.clean(outlook.mean), truth.values),
        "missing": np.count_nonzero(np.isnan(outlook.best) & truth.scored),
        "warnings": [np.count_nonzero(yes) for yes in said],
        "hits": [np.count_nonzero(yes & came) for yes, came in zip(said, truth.events, strict=True)],
    }
    if outlook.probability is None:
        sums |= certain_sums(truth.cells, sums["events"], sums["warnings"], sums["hits"])
    else:
        sums |= probability_sums(map(truth.clean, outlook.probability), truth.events, truth.cells)
    if outlook.members is not None:
        sums |= member_sums(outlook.members, truth.values, truth.scored)
    if truth.neighbourhoods and truth.spectrum:
        sums |= truth.neighbourhoods.sums(said) | {"power": truth.spectrum(best)}
        if outlook.members is not None:
            drawn = outlook.members[:_MEMBERS_IN_SPECTRUM]
            sums["member_power"] = np.mean([truth.spectrum(truth.clean(one)) for one in drawn], axis=0)
    return {name: np.asarray(value, np.float64) for name, value in sums.items()}


def add(parts: Iterable[Sums]) -> Sums:
    """Merge statistics, whichever batch or worker they came from. Only those that all parts have remain."""
    first, *others = parts
    for other in others:
        first = {name: value + other[name] for name, value in first.items() if name in other}
    return first


def _error_sums(forecast: np.ndarray, observed: np.ndarray) -> dict[str, np.ndarray]:
    forecast, observed = forecast.ravel(), observed.ravel()
    error = forecast - observed
    return {
        "forecast": forecast.sum(),
        "forecast_squares": forecast @ forecast,
        "products": forecast @ observed,
        "squared_error": error @ error,
        "absolute_error": np.abs(error, out=error).sum(),
    }
