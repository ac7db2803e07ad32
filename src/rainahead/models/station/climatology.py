"""How often it rained in this month at this hour."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from rainahead.data.observations import Observations
from rainahead.data.windows import Windows
from rainahead.models.station.calendar import Clock, month_index
from rainahead.models.station.frequencies import Classes, FrequencyModel
from rainahead.models.station.inputs import StationSettings, check_records
from rainahead.models.station.probabilistic import station_needs
from rainahead.models.station.sample import choose_leads, take_sample

# One hour of one month holds few storms, so its neighbours count too: the widths of that smoothing.
_MONTHS, _HOURS = 0.7, 1.5


class MonthAndHour(Classes):
    count: ClassVar[int] = 12 * 24
    clock: Clock

    def of(self, windows: Windows) -> np.ndarray:
        return 24 * month_index(windows.issue_times) + self.clock.hours(windows).astype(int) % 24

    def pool(self, counts: np.ndarray) -> np.ndarray:
        return np.tensordot(np.kron(_closeness(12, _MONTHS), _closeness(24, _HOURS)), counts, 1)


class Climatology(FrequencyModel):
    name = "climatology"
    settings_type = StationSettings
    classes_type = MonthAndHour

    @classmethod
    def fit(
        cls, train: Sequence[Observations], validation: Sequence[Observations], settings: StationSettings
    ) -> Self:
        records = [*train, *validation]
        check_records(records, model=cls.name)
        sample = take_sample(records, choose_leads(records, settings.lead), seed=settings.seed)
        needs = station_needs(sample, settings.lead, variables=(), history=1, least_history=1)
        return cls.count(sample, needs, MonthAndHour(clock=Clock.fit(records)), settings.targets)


def _closeness(count: int, width: float) -> np.ndarray:
    apart = np.abs(np.arange(count)[:, None] - np.arange(count))
    return np.exp(-0.5 * (np.minimum(apart, count - apart) / width) ** 2)
