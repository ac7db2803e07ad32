"""`verify` with `rules`: what the alerts of a watch file would have done on an archive."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.alerts.episodes import Storm, advance
from rainahead.alerts.evidence import Evidence, weigh
from rainahead.alerts.rule import Rule
from rainahead.alerts.target import Target, locate
from rainahead.api.config import read_toml
from rainahead.api.extras import Extras
from rainahead.api.rules import ForecastTable, forecast_table, rules_of, told_as
from rainahead.data.footprint import was_fitted_on
from rainahead.data.observations import Observations
from rainahead.data.request import Request, make_request
from rainahead.data.windows import Cases, cut_windows
from rainahead.models.interface import Model
from rainahead.report.own_files import ALERT_SCORES
from rainahead.report.page import write_csv
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, whole_files
from rainahead.runtime.progress import progress
from rainahead.scores.storms import storm_sums
from rainahead.verification.lineup import Models, line_up

log = logging.getLogger(__name__)
_STATION_CASES_AT_ONCE = 500
_STEPS_IN_MAX_AGE = 3


def backtest(
    records: Sequence[Observations],
    path: PathLike,
    models: Models,
    *,
    extras: Extras,
    output: PathLike | None,
    **given: Any,
) -> pd.DataFrame:
    """A row for each rule and model. `warning_minutes` is the mean over the hits."""
    document, folder = read_toml(path), Path(path).expanduser().absolute().parent
    with told_as(path):
        settings, rules = forecast_table(document, folder), rules_of(document, folder)
        if not rules:
            raise RainaheadError("It holds no [[alert]] to test. Add one.")
    settings = ForecastTable.parse(
        **settings.model_dump() | {name: value for name, value in given.items() if value is not None}
    )
    extras.check(records)
    rows, misfits = [], {}
    for record in records:
        targets = []
        for rule in rules:
            try:
                targets.append(locate(rule, record))
            except RainaheadError as error:
                misfits[rule.name] = f"Alert {rule.name}: {error}"
        if targets:
            lineup = line_up(models or settings.model, record, {})
            rows += _rows(
                extras.for_hindcast(record, lineup, record["time"].values), targets, lineup, settings
            )
    if not rows:
        raise RainaheadError(f"{path}: {next(iter(misfits.values()))}")
    table = pd.DataFrame(rows).groupby(["rule", "model"], sort=False, as_index=False).sum()
    for name in misfits.keys() - set(table["rule"]):
        log.warning("Left out. %s", misfits[name])
    table["warning_minutes"] /= table["hits"].where(table["hits"] > 0)
    if output is not None:
        with whole_files(output, ALERT_SCORES) as staging:
            write_csv(table, staging / "alerts.csv")
    return table


def _rows(
    record: Observations, targets: list[Target], models: dict[str, Model], settings: ForecastTable
) -> list[dict]:
    if "rain" not in record:
        raise RainaheadError("The data holds no rain to score against. Add a gauge or a radar with target.")
    wishes = settings.wishes(record, [target.rule for target in targets])
    wishes["lead"] = wishes["lead"] or min(
        (model.needs.lead for model in models.values() if model.needs.lead), default=None
    )
    request, rows = make_request(record, **wishes), []
    for label, model in models.items():
        model.needs.check(record, model=label, lead=request.steps * request.step)
    # A grid's forecast serves all its rules; a station's serves its own.
    for together in [targets] if targets[0].is_grid else [[target] for target in targets]:
        cases = _fair_cases(record, together[0], list(models.values()), request)
        truths = [_waits(target, record, cases, request) for target in together]
        for label, model in models.items():
            found = zip(*_evidence(model, label, together, record, cases, request), strict=True)
            for target, waits, evidence in zip(together, truths, found, strict=True):
                rows.append(
                    {"rule": target.rule.name, "model": label}
                    | _counts(target.rule, cases, evidence, waits, request)
                )
    return rows


def _fair_cases(record: Observations, target: Target, models: list[Model], request: Request) -> Cases:
    """Every stamp whose lead the record covers, but none that a model was fitted on."""
    times = record["time"].values
    times = times[times + request.leads[-1] <= times[-1]]
    cases = Cases(
        times, None if isinstance(target.cells, slice) or target.is_grid else target.cells.repeat(len(times))
    )
    fitted_on = [footprint for model in models for footprint in model.provenance.fitted_on]
    if (is_fitted := was_fitted_on(fitted_on, record, cases, steps=request.steps)).any():
        log.warning("Left out %d issue times that a model was fitted on.", is_fitted.sum())
    if is_fitted.all():
        raise RainaheadError(
            "No issue time is left to test on. Give data that is longer than the lead, and new to the models."
        )
    return cases[~is_fitted]


def _waits(target: Target, record: Observations, cases: Cases, request: Request) -> np.ndarray:
    """Steps until the rule came true: infinite if not within the lead, and NaN if that was not seen."""
    waits = np.full(len(cases), np.nan)
    for n, issued in enumerate(pd.DatetimeIndex(cases.times)):
        came = target.observed(record, issued, np.arange(1, request.steps + 1))
        truth = weigh(target.rule, target.past(record, issued), came[None], request.step)
        if truth.tells(target.rule):
            waits[n] = np.inf if truth.onset_steps is None else truth.onset_steps
    return waits


def _evidence(
    model: Model, label: str, targets: list[Target], record: Observations, cases: Cases, request: Request
) -> Iterator[list[Evidence]]:
    """For each case, one for each target."""
    size = 1 if cases.stations is None else _STATION_CASES_AT_ONCE
    own = targets if cases.stations is None else [Target(targets[0].rule, np.array([0]), False)]
    with progress(f"Testing {label}") as report:
        for first in range(0, len(cases), size):
            windows = cut_windows(record, cases[first : first + size], model.needs)
            usable = windows.suffice(model.needs)
            predicted = model.predict(windows[usable], request) if usable.any() else xr.Dataset()
            for issued, is_usable, position in zip(
                pd.DatetimeIndex(windows.issue_times), usable, usable.cumsum() - 1, strict=True
            ):
                arrays = _one_case(predicted, position) if is_usable else None
                yield [
                    reading.evidence(
                        arrays, target.past(record, issued), request.step, target.in_view(record, issued)
                    )
                    if arrays
                    else Evidence()
                    for target, reading in zip(targets, own, strict=True)
                ]
            report(first / len(cases))


def _one_case(predicted: xr.Dataset, position: int) -> dict[str, np.ndarray]:
    """Laid out like a forecast, with a station as the last axis."""
    arrays = {}
    for name, variable in predicted.variables.items():
        values = variable.values
        if "case" in variable.dims:
            values = values.take(position, variable.dims.index("case"))
            values = values if "y" in variable.dims else np.asarray(values)[..., None]
        arrays[str(name)] = values
    return arrays


def _counts(
    rule: Rule, cases: Cases, evidence: Sequence[Evidence], waits: np.ndarray, request: Request
) -> dict[str, float]:
    step, storm = request.step, Storm()
    lead, times = request.steps * step, pd.DatetimeIndex(cases.times)
    warned, numbers, raised = np.zeros(len(times), bool), np.zeros(len(times), int), 0
    for n, (issued, own) in enumerate(zip(times, evidence, strict=True)):
        storm, change = advance(rule, storm, own, issued=issued, lead=lead, max_age=_STEPS_IN_MAX_AGE * step)
        raised += change == "alert"
        warned[n], numbers[n] = storm.stands(issued), raised
    seen, came, positions = ~np.isnan(waits), np.isfinite(waits), ((times - times[0]) // step).values
    # Rain that has fallen already belongs to its storm, but an alert is then no warning.
    ahead, in_time = np.where(came, np.fmax(waits, 1), 0), warned & (waits > 0)
    gap, blocks = max(rule.clear_after // step, 1), np.zeros(seen.sum(), int)
    sums = storm_sums(positions[seen], ahead[seen], in_time[seen], blocks, gap=gap, size=1)
    storms, hits = int(sums["storms"][0]), int(sums["storms_detected"][0])
    alerts, true_alerts = (len(set(numbers[warned & which])) for which in (seen, came))
    return {
        "issue_times": int(seen.sum()),
        "storms": storms,
        "hits": hits,
        "misses": storms - hits,
        "alerts": alerts,
        "false_alarms": alerts - true_alerts,
        "warning_minutes": float(sums["warning_steps"][0] * step.total_seconds() / 60),
    }
