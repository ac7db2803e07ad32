"""Forecast and score one batch of cases. A pure function, whose results merge in any order."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from rainahead.data.observations import Observations
from rainahead.data.quantities import observed
from rainahead.data.windows import Cases, as_run
from rainahead.inputs.cases import windows_for
from rainahead.inputs.radar.gaps import most_unseen
from rainahead.inputs.radar.notes import Findings
from rainahead.inputs.radar.step import findings_of
from rainahead.products.derived import with_products
from rainahead.scores.sal import RainObjects, sal_sums
from rainahead.scores.sums import Sums, Truth, add, sums_of
from rainahead.scores.table import Key
from rainahead.verification.outlooks import Outlooks, outlooks_of
from rainahead.verification.stored import StoredForecasts, covered_by
from rainahead.verification.storms import Marks, mark_storms
from rainahead.verification.trial import Trial, within_reach


@dataclass
class Tally:
    sums: dict[Key, Sums] = field(default_factory=dict)
    variables: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    marks: list[Marks] = field(default_factory=list)
    wettest: tuple[float, int, np.datetime64, int] | None = None
    """The case with the most rain: its amount, record, issue time and station."""
    findings: dict[int, Findings] = field(default_factory=dict)
    """Per record, the faults in the frames of a grid that were used."""

    def merge(self, other: "Tally") -> None:
        for key, sums in other.sums.items():
            self.sums[key] = add([self.sums[key], sums]) if key in self.sums else sums
        self.variables |= other.variables
        self.counts += other.counts
        self.marks += other.marks
        for number, found in other.findings.items():
            self.findings.setdefault(number, {}).update(found)
        self.wettest = max(filter(None, [self.wettest, other.wettest]), default=None)


@dataclass(frozen=True)
class Hindcast:
    """The cases that every model could forecast, and per quantity what came true and what each said."""

    cases: Cases
    truths: dict[str, np.ndarray]
    outlooks: dict[str, dict[str, Outlooks]]
    counts: Counter[str]


def hindcast(trial: Trial, cases: Cases) -> Hindcast:
    request = trial.request
    record = _stamps_used(trial, cases).compute()  # from disk once, rather than once for every model
    scored = (trial.adjustment.record() if trial.adjustment and not trial.against else record).isel(
        trial.cells
    )
    truths = {
        quantity: observed(quantity, scored, cases, request, trial.places) for quantity in request.quantities
    }
    if trial.against:  # only where the radar could see
        truths = {
            quantity: np.where(np.isnan(above), np.nan, trial.against.observed(quantity, cases, request))
            for quantity, above in truths.items()
        }
    seen = np.any([~np.isnan(truth).reshape(len(cases), -1).all(axis=1) for truth in truths.values()], axis=0)
    windows = {label: windows_for(model, record, cases) for label, model in trial.models.items()}
    ready = np.all([windows[label].suffice(model.needs) for label, model in trial.models.items()], axis=0)
    usable = seen & ready
    counts = Counter(
        scored=int(usable.sum()), unobserved=int((~seen).sum()), dropped=int((seen & ~ready).sum())
    )
    which = slice(None) if usable.all() else usable
    outlooks: dict[str, dict[str, Outlooks]] = {quantity: {} for quantity in truths}
    if not usable.any():
        return Hindcast(cases[usable], {}, {}, counts)
    for label, model in trial.models.items():
        if not isinstance(model, StoredForecasts):  # which holds what it holds
            model = with_products(model, request, trial.places)
        history = windows.pop(label)[which]
        if trial.adjustment:
            history = trial.adjustment.for_windows(history)
        predicted = model.predict(history, request).isel(trial.cells)
        for quantity in truths:
            if given := outlooks_of(predicted, quantity, request.thresholds[quantity]):
                outlooks[quantity][label] = given
    truths = {name: truth[which] for name, truth in truths.items()}
    for quantity, truth in truths.items():  # what a stored forecast does not cover is scored for no model
        for label, given in outlooks[quantity].items():
            if isinstance(trial.models[label], StoredForecasts):
                truths[quantity] = np.where(covered_by(given.best), truths[quantity], np.nan)
        if truths[quantity] is not truth:
            counts["observed_values"] += int(np.count_nonzero(~np.isnan(truth)))
            counts["covered_values"] += int(np.count_nonzero(~np.isnan(truths[quantity])))
    return Hindcast(cases[which], truths, outlooks, counts)


def score_batch(trial: Trial, cases: Cases) -> Tally:
    run = hindcast(trial, cases)
    tally = Tally(counts=run.counts, findings={trial.number: findings_of(_stamps_used(trial, cases))})
    if not len(run.cases):
        return tally
    for quantity, truth in run.truths.items():
        outlooks = run.outlooks[quantity]
        scored = _scored_cells(trial, truth, outlooks)
        tally.sums |= _sums(trial, run, quantity, scored)
        tally.variables |= {(label, quantity): given.variables for label, given in outlooks.items()}
        if cases.stations is not None and trial.is_unbroken and quantity in ("total", "peak"):
            tally.marks.append(mark_storms(trial, run.cases, quantity, scored, outlooks))
    amounts = np.fmax(next(iter(run.truths.values())), 0).reshape(len(run.cases), -1).mean(axis=1)
    case = int(amounts.argmax())
    station = 0 if run.cases.stations is None else int(run.cases.stations[case])
    tally.wettest = (float(amounts[case]), trial.number, run.cases.times[case], station)
    return tally


def _stamps_used(trial: Trial, cases: Cases) -> Observations:
    needs, record, step = [model.needs for model in trial.models.values()], trial.record, trial.request.step
    names = {"rain", "rain_peak", *(name for own in needs for name in own.variables + own.optional_variables)}
    first, last = step - max(own.reach(step) for own in needs), trial.request.steps * step
    if cases.stations is None:
        first -= most_unseen(step) * step
    rows = np.flatnonzero(within_reach(record["time"].values, cases.times, first, last))
    chosen = record.drop_vars(set(record.data_vars) - names)
    return chosen.isel(time=as_run(rows))


def _scored_cells(trial: Trial, truth: np.ndarray, outlooks: dict[str, Outlooks]) -> np.ndarray:
    scored = ~np.isnan(truth)
    if trial.method.margin:
        scored &= np.stack([_inside(coverage, trial.method.margin) for coverage in scored.any(axis=1)])[
            :, None
        ]
    if trial.method.common_cells:
        for given in outlooks.values():
            scored &= ~np.isnan(given.best)
    return scored


def _inside(coverage: np.ndarray, margin: int) -> np.ndarray:
    """The cells with `margin` covered cells between them and the nearest gap or border."""
    import cv2

    framed = np.pad(coverage, 1).view(np.uint8)
    return cv2.distanceTransform(framed, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1] > margin


def _sums(trial: Trial, run: Hindcast, quantity: str, scored: np.ndarray) -> dict[Key, Sums]:
    blocks, request, sums = trial.blocks(run.cases.times), trial.request, {}
    for start, stop in pairwise(np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))):
        cases = slice(start, stop)
        for lead, minutes in enumerate((request.leads / np.timedelta64(1, "m")).tolist()):
            values = run.truths[quantity][cases, lead]
            truth = Truth(values, scored[cases, lead], request.thresholds[quantity], trial.method.scales)
            objects = RainObjects.of(truth.values) if values.ndim == 3 else None
            for label, given in run.outlooks[quantity].items():
                outlook = given.at(cases, lead)
                own = sums_of(outlook, truth)
                if objects:
                    own |= sal_sums(RainObjects.of(truth.clean(outlook.best)), objects, truth.scored)
                if request.members and outlook.members is None:  # the CRPS of one value is its error
                    own["crps"] = np.abs(truth.clean(outlook.best) - truth.values).sum(dtype=np.float64)
                sums[Key(label, quantity, trial.number, minutes, int(blocks[start]))] = own
    return sums
