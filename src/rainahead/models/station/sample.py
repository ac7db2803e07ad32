"""The cases that a station model learns from, with what followed them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from rainahead.data.needs import Needs
from rainahead.data.observations import Observations, step_of
from rainahead.data.quantities import observed
from rainahead.data.request import Request, default_lead
from rainahead.data.windows import Cases, Windows, cut_windows, list_cases
from rainahead.models.station.distribution import LEVELS
from rainahead.models.station.inputs import QUANTITIES
from rainahead.runtime.errors import RainaheadError
from rainahead.scores.events import reaches

MINUTE = pd.Timedelta(minutes=1)
_USUAL_LEADS_MINUTES = (10, 30, 60, 120, 180, 360, 720, 1440, 2880)
_MOST_CASES = 1_000_000
_VALUES_AT_ONCE, _WINDOW_VALUES = 1_000_000, 5_000_000
# Issue times closer together than this say much the same about a shower.
_WET_SPACING = pd.Timedelta(minutes=20)
_FEWEST_DRY = 6000
_FEWEST_PEAKS = 500
_HEAVY_MM = 5.0


@dataclass(frozen=True)
class Sample:
    """All arrays run over the cases of every record in turn."""

    records: Sequence[Observations]
    cases: Sequence[Cases]
    leads: np.ndarray
    """In minutes."""
    amounts: dict[str, np.ndarray]
    """Per quantity, (case, lead); NaN where it was not seen, or the lead is off the record's step."""
    weights: np.ndarray
    """How many cases of the records each one stands for."""

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, keep: np.ndarray) -> "Sample":
        """The cases where `keep` is true."""
        each = np.split(keep, np.cumsum([len(cases) for cases in self.cases])[:-1])
        return Sample(
            self.records,
            [cases[own] for cases, own in zip(self.cases, each, strict=True)],
            self.leads,
            {name: amounts[keep] for name, amounts in self.amounts.items()},
            self.weights[keep],
        )

    def joined(self, other: "Sample") -> "Sample":
        return Sample(
            [*self.records, *other.records],
            [*self.cases, *other.cases],
            self.leads,
            {name: np.concatenate([amounts, other.amounts[name]]) for name, amounts in self.amounts.items()},
            np.concatenate([self.weights, other.weights]),
        )

    @cached_property
    def times(self) -> np.ndarray:
        return np.concatenate([cases.times for cases in self.cases])

    def windows(self, needs: Needs) -> Iterator[Windows]:
        """The history of every case in order, a bounded number of values at a time."""
        for record, cases in zip(self.records, self.cases, strict=True):
            for some in cases.batches(_WINDOW_VALUES // needs.values_per_case(step_of(record))):
                yield cut_windows(record, some, needs)

    def usable(self, needs: Needs, *, model: str) -> "Sample":
        """The cases with enough history for a model with these needs."""
        keep = np.concatenate(
            [np.zeros(0, bool), *(windows.suffice(needs) for windows in self.windows(needs))]
        )
        if not keep.any():
            raise RainaheadError(
                f"No case has both the history of {', '.join(needs.variables) or 'any input'} that {model} "
                "needs and the rain after it. Give a longer record, or choose other predictors."
            )
        return self[keep]

    def measured(self, quantity: str) -> np.ndarray:
        """Per case, whether the quantity is known at any lead."""
        known = ~np.isnan(self.amounts[quantity]).all(axis=1)
        if quantity == "peak" and known.sum() < min(len(self) / 2, _FEWEST_PEAKS):
            raise RainaheadError(
                "Too few cases to learn the peak from: rain_peak is mostly missing. Set targets to total."
            )
        return known

    def events(self, quantity: str) -> np.ndarray:
        """(case, lead, level): 1 where the level was reached, 0 where not, NaN where unknown."""
        amounts = self.amounts[quantity][..., None]
        return np.where(np.isnan(amounts), np.float32("nan"), reaches(amounts, LEVELS[quantity]))

    def storms(self, quantity: str) -> np.ndarray:
        """(lead, level): on how many days it was reached. Stations of one record share their storms."""
        places, _ = pd.factorize(np.array([str(record["station"].values[0]) for record in self.records]))
        record = np.repeat(places, [len(cases) for cases in self.cases])
        days = self.times.astype("datetime64[D]").astype(np.int64)
        highest = pd.DataFrame(self.amounts[quantity]).groupby([record, days]).max().to_numpy()
        return reaches(highest[..., None], LEVELS[quantity]).sum(axis=0)


def choose_leads(records: Sequence[Observations], lead: timedelta | None) -> np.ndarray:
    """The leads in minutes at which a model learns; it interpolates between them."""
    longest = (lead or default_lead(records[0])) / MINUTE
    leads = set()
    for step in {step_of(record) / MINUTE for record in records}:
        usual = [step, *(minutes for minutes in _USUAL_LEADS_MINUTES if minutes < longest), longest]
        leads |= {round(math.ceil(minutes / step - 1e-9) * step, 6) for minutes in usual}
    return np.array(sorted(leads))


def main_lead(leads: np.ndarray) -> int:
    """The position of the lead that matters most: the one nearest an hour."""
    return int(np.abs(np.log(np.asarray(leads) / 60)).argmin())


def take_sample(records: Sequence[Observations], leads: np.ndarray, *, seed: int) -> Sample:
    """Every case after which rain was measured, or an even share of them if there are millions."""
    records = [record.compute() for record in records]
    listed = [list_cases(record, steps=max(_lead_steps(record, leads).values())) for record in records]
    if (share := _MOST_CASES / max(sum(map(len, listed)), 1)) < 1:
        random = np.random.default_rng(seed)
        listed = [cases[random.random(len(cases)) < share] for cases in listed]
    pairs = list(zip(records, listed, strict=True))
    if not any(map(len, listed)):
        raise RainaheadError("No case to learn from. Give a longer record or a shorter lead.")
    amounts = {q: np.concatenate([_amounts(q, *pair, leads) for pair in pairs]) for q in QUANTITIES}
    is_seen = ~np.isnan(amounts["total"]).all(axis=1)
    if not is_seen.any():
        raise RainaheadError("No case to learn from: the rain is missing throughout. Check it with inspect.")
    return Sample(records, listed, leads, amounts, np.ones(len(is_seen), np.float32))[is_seen]


def thin(sample: Sample, *, most: int, seed: int, dry_share: float = 0.7) -> Sample:
    """Keep heavy rain, much of the other rain and few dry cases.

    Each weighs the inverse of its chance of being kept, so probabilities learned from them stay true.
    """
    largest = np.fmax.reduce(sample.amounts["total"], axis=1)
    last_hour = Needs(kind="station", history=timedelta(hours=1), least_history=1)
    was_wet = np.concatenate([(w.values["rain"] > 0).any(axis=1) for w in sample.windows(last_hour)])
    is_wet = was_wet | (largest > 0)
    shares = [min(step_of(record) / _WET_SPACING, 1) for record in sample.records]
    chance = np.repeat(shares, [len(cases) for cases in sample.cases]).astype(float)
    chance[largest >= _HEAVY_MM] = np.sqrt(chance[largest >= _HEAVY_MM])
    dry = max(dry_share * chance[is_wet].sum(), _FEWEST_DRY)
    chance[~is_wet] *= dry / max(chance[~is_wet].sum(), 1)
    chance = np.minimum(chance, 1)
    chance *= min(most / chance.sum(), 1)
    weighted = Sample(sample.records, sample.cases, sample.leads, sample.amounts, sample.weights / chance)
    return weighted[np.random.default_rng(seed).random(len(chance)) < chance]


def time_folds(times: np.ndarray, count: int) -> np.ndarray:
    """Each stamp's fold. Whole weeks are dealt in turn, so that a storm seldom lies in two folds."""
    elapsed = (times - times.min()) / np.timedelta64(1, "D")
    days = min(7.0, (elapsed.max() + 1e-6) / (3 * count))
    return np.unique(elapsed // days, return_inverse=True)[1] % count


def _lead_steps(record: Observations, leads: np.ndarray) -> dict[int, int]:
    """By position, the leads that lie on this record's step, in steps."""
    steps = leads / (step_of(record) / MINUTE)
    return {n: round(count) for n, count in enumerate(steps) if abs(count - round(count)) < 1e-3 < count}


def _amounts(quantity: str, record: Observations, cases: Cases, leads: np.ndarray) -> np.ndarray:
    steps = _lead_steps(record, leads)
    request = Request(step_of(record), tuple(steps.values()), (quantity,), {})
    amounts = np.full((len(cases), len(leads)), np.nan, np.float32)
    if len(cases):
        batches = cases.batches(_VALUES_AT_ONCE // request.steps)
        each = [observed(quantity, record, some, request) for some in batches]
        amounts[:, list(steps)] = np.concatenate(each)
    return amounts
