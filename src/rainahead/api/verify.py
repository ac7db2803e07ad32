"""`rainahead.verify`"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd

from rainahead.api.extras import Extras
from rainahead.data.delays import DelayLike
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.request import SUFFIXES, Request, make_request
from rainahead.data.windows import list_cases, without_gauge
from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_inputs
from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike
from rainahead.report.own_files import ALERT_SCORES, REPORT
from rainahead.runtime.cluster import Cluster
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, check_folder
from rainahead.runtime.times import Duration, Instant, format_instant, parse_instant
from rainahead.verification.lineup import CLIMATOLOGY, Models, fit_climatology, line_up
from rainahead.verification.stored import Forecasts, StoredForecasts, open_stored, stored_request
from rainahead.verification.trial import Method, Trial, choose_cases
from rainahead.verification.verification import Verification, describe_cases, run_trials

log = logging.getLogger(__name__)


def verify(
    observations: Source,
    models: Models = None,
    *,
    lead: Duration | None = None,
    every: Duration | None = None,
    variables: str | Sequence[str] | None = None,
    thresholds: float | Sequence[float] | None = None,
    members: int | None = None,
    seed: int = 0,
    cases: int | Literal["all"] | None = None,
    at: Instant | Sequence[Instant] | None = None,
    margin: int = 0,
    common_cells: bool = False,
    scales: Sequence[int] | None = None,
    reference: str | None = None,
    training: Source | None = None,
    no_gauge: bool = False,
    grid: Source | None = None,
    grid_model: ModelLike | None = None,
    delay: DelayLike | None = None,
    forecast: Forecasts | None = None,
    diagrams: bool = False,
    rules: PathLike | None = None,
    output: PathLike | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Score models, or the stored forecasts in `forecast`, beside the baselines: one score to a row.

    `models` are names, folders or Models, in a list or by label. `cases` is the most issue times per
    record, spread evenly, and `at` names them. `margin` leaves out cells near the edge of coverage, and
    `common_cells` those that any model gave no forecast for. `scales` are the sides of the squares of
    FSS and pooled CSI, in cells. Differences and ratios are paired against the model `reference`, by
    default the baseline with the best CSI. At stations, `training` is data to fit the climatology on, and
    `no_gauge` keeps the rain from models that can do without it. `diagrams` adds the points of the
    diagrams as rows. `output` is a folder for scores.csv and report.html. The counts of cases and any
    caveats are in the table's `attrs`. `grid`, `grid_model` and `delay` are as in `train`; a delay that
    a model was trained with applies to all unless `delay` names that variable. The cases go to
    the Dask cluster at the address `scheduler`, or to so many new local `workers`.

    `rules` is a watch file. Its alerts are then tested instead, at every stamp: each row has a rule's hits,
    misses, false alarms and minutes of warning with one model, and `output` gets alerts.csv.
    """
    method = Method.parse(cases=cases, margin=margin, common_cells=common_cells, scales=scales)
    cluster = Cluster.parse(scheduler=scheduler, workers=workers)
    if output is not None:
        check_folder(output, REPORT if rules is None else ALERT_SCORES)
    options = InputOptions.parse(**reading)
    extras = Extras(grid, grid_model, delay, options)
    records = read_inputs(observations, options)
    is_station = kind_of(records[0]) == "station"
    if no_gauge:
        records = [without_gauge(record) for record in records]
    if rules is not None:
        from rainahead.api.backtest import backtest

        if any(
            option is not None for option in (every, variables, thresholds, cases, at, forecast, reference)
        ):
            raise RainaheadError(
                "Rules are tested at every stamp, on their own thresholds. Leave out every, variables, "
                "thresholds, cases, at, forecast and reference."
            )
        if scheduler or workers:
            raise RainaheadError("Rules are tested in one process. Leave out scheduler and workers.")
        given = {"lead": lead, "members": members, "seed": seed or None}
        return backtest(records, rules, models, extras=extras, output=output, **given)
    result = compare(
        records,
        models,
        method=method,
        at=at,
        reference=reference,
        training=read_inputs(training, options.model_copy(update={"start": None, "end": None}))
        if training is not None and is_station
        else (),
        extras=extras,
        cluster=cluster,
        stored={} if forecast is None else open_stored(forecast),
        lead=lead,
        every=every,
        variables=variables,
        thresholds=thresholds,
        members=members,
        seed=seed,
    )
    log.info("Cases: %s.", describe_cases(result.tally.counts))
    if output is not None:
        from rainahead.report.page import write_report

        write_report({"": result}, output)
    if not diagrams:
        return result.scores
    table = pd.concat([result.scores, result.diagrams], ignore_index=True)
    table.attrs = result.scores.attrs
    return table


def compare(
    records: Sequence[Observations],
    models: Models = None,
    *,
    method: Method | None = None,
    at: Instant | Sequence[Instant] | None = None,
    reference: str | None = None,
    training: Sequence[Observations] = (),
    stored: Mapping[str, StoredForecasts] | None = None,
    extras: Extras | None = None,
    cluster: Cluster | None = None,
    **wishes: Any,
) -> Verification:
    """`verify` for records that are read already. `wishes` are those of `make_request`."""
    method, stored, extras = method or Method(), stored or {}, extras or Extras()
    _check(records, method)
    extras.check(records)
    times = _issue_times(at, stored)
    trials, left_out, beyond_data = [], Counter[str](), times
    for number, record in enumerate(records):
        here = {label: forecasts.on(record) for label, forecasts in stored.items()}
        lineup = line_up(models, record, here)
        record = extras.for_hindcast(record, lineup, at=record["time"].values[:0])
        request = _request(record, lineup, list(here.values()), wishes)
        cases, counts = choose_cases(record, lineup, request, method, times)
        left_out += counts
        if beyond_data is not None:
            beyond_data = np.setdiff1d(beyond_data, list_cases(record, steps=request.steps).times)
        if len(cases):
            record = extras.for_hindcast(record, lineup, at=cases.times)
            is_unbroken = not counts["thinned"] and (times is None or _is_run(times, record))
            trials.append(Trial(number, record, lineup, request, method, cases, is_unbroken))
    if beyond_data is not None and beyond_data.size:
        if at is not None or not trials:
            raise RainaheadError(
                f"{format_instant(beyond_data[0])} cannot be an issue time: the data must have that stamp, "
                "and the one a lead later. Give data that does, or choose other times."
            )
        left_out["unobserved"] += beyond_data.size
    names = [str(number) for number in range(len(records))]
    trials = _with_climatology(trials, training)
    with (cluster or Cluster()).opened() as map_batches:
        return run_trials(trials, left_out, records=names, reference=reference, map_batches=map_batches)


def _check(records: Sequence[Observations], method: Method) -> None:
    kinds = {kind_of(record) for record in records}
    if len(kinds) > 1:
        raise RainaheadError("The data holds both grids and stations. Verify one kind at a time.")
    if any("rain" not in record for record in records):
        raise RainaheadError("The data holds no rain to score against. Add a gauge or a radar with target.")
    if method.margin and kinds == {"station"}:
        raise RainaheadError("A margin applies to grids only. Leave it out for stations.")


def _request(
    record: Observations,
    lineup: Mapping[str, Model],
    stored: Sequence[StoredForecasts],
    wishes: dict[str, Any],
) -> Request:
    given = {name: value for name, value in wishes.items() if value is not None}
    if stored:
        request = stored_request(record, stored, given)
    else:
        own_leads = [model.needs.lead for model in lineup.values() if model.needs.lead]
        given.setdefault("lead", min(own_leads, default=None))
        request = make_request(record, **given)
    if not request.quantities:
        raise RainaheadError("Only rain, total and peak can be scored. Name one of them in variables.")
    for label, model in lineup.items():
        model.check_gauge(record)
        model.needs.check(record, model=label, lead=request.steps * request.step)
    # Each score judges its own variable, so naming a quantity asks for all of them.
    suffixes = SUFFIXES if request.members else SUFFIXES[:3]
    return replace(request, variables=tuple(name + end for name in request.quantities for end in suffixes))


def _with_climatology(trials: list[Trial], training: Sequence[Observations]) -> list[Trial]:
    """All records get it or none does: pooled scores must cover the same cases for every model."""
    if not trials or kind_of(trials[0].record) == "grid" or CLIMATOLOGY in trials[0].models:
        return trials
    extended = []
    for trial in trials:
        if (climatology := fit_climatology(trial, training)) is None:
            return trials
        extended.append(replace(trial, models={**trial.models, CLIMATOLOGY: climatology}))
    return extended


def _issue_times(at: Any, stored: Mapping[str, StoredForecasts]) -> np.ndarray | None:
    """Those in `at` for which every stored model has a forecast. None leaves the choice open."""
    sets = [forecasts.issue_times for forecasts in stored.values()]
    if at is not None:
        listed = at.split(",") if isinstance(at, str) else at if np.ndim(at) else [at]
        sets.append(np.array([parse_instant(time, name="at") for time in listed], "M8[ns]"))
    if not sets:
        return None
    if not (shared := reduce(np.intersect1d, sets, sets[0])).size:
        raise RainaheadError(
            "No issue time is shared by at and all stored models. Give the same times to all."
        )
    return shared


def _is_run(times: np.ndarray, record: Observations) -> bool:
    return len(times) > 1 and bool((np.diff(times) == step_of(record)).all())
