"""Models and stored forecasts on records that are read already: from choosing the cases to the scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from rainahead.data.observations import Observations, kind_of, step_of, with_notes
from rainahead.data.places import PlaceWeights
from rainahead.data.request import SUFFIXES, Request, make_request
from rainahead.data.windows import list_cases
from rainahead.formats.places.reading import PlacesLike
from rainahead.inputs.adjustment import GaugeInput
from rainahead.inputs.around_places import around_places
from rainahead.inputs.blending.blended import blended_lineup
from rainahead.inputs.blending.runs import Runs
from rainahead.inputs.stage import InputStage
from rainahead.models.interface import Model
from rainahead.runtime.cluster import Cluster
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import Instant, format_instant, parse_instant
from rainahead.verification.against import GaugeTruth, notes_on_truth
from rainahead.verification.lineup import (
    CLIMATOLOGY,
    Models,
    check_models,
    check_rain,
    fit_climatology,
    line_up,
    shortest_lead,
)
from rainahead.verification.stored import StoredForecasts, stored_request
from rainahead.verification.trial import Method, Trial, choose_cases
from rainahead.verification.verification import Verification, run_trials


def compare(
    records: Sequence[Observations],
    models: Models = None,
    *,
    method: Method | None = None,
    places: PlacesLike | None = None,
    gauges: GaugeInput | None = None,
    runs: Runs | None = None,
    at: Instant | Sequence[Instant] | None = None,
    reference: str | None = None,
    training: Sequence[Observations] = (),
    stored: Mapping[str, StoredForecasts] | None = None,
    stage: InputStage | None = None,
    cluster: Cluster | None = None,
    **asked: Any,
) -> Verification:
    """Score the models on records that `stage` has read. `asked` are the keywords of `make_request`."""
    method, stored, stage = method or Method(), stored or {}, stage or InputStage()
    _check(records, method)
    gauges = gauges or GaugeInput()
    if places is not None and gauges.scoring is not None:
        raise RainaheadError("--against scores at its gauges, and --places at others. Give one of them.")
    at_places = places is not None or gauges.scoring is not None
    if at_places and (method.margin or "scales" in method.model_fields_set):
        raise RainaheadError("--margin and --scales apply to maps. Leave them out at places or gauges.")
    asked["at_places"] = at_places
    times = _issue_times(at, stored)
    trials, left_out, beyond_data = [], Counter[str](), times
    for number, read in enumerate(records):
        lineup = line_up(models, read, stored)
        record = stage.for_hindcast(read, lineup, at=read["time"].values[:0])
        wanted = record.isel(stage.cells_wanted(record))
        against = GaugeTruth.on(wanted, gauges)
        request = _request(
            wanted, lineup, list(stored.values()), against.defaults(asked) if against else asked
        )
        cases, counts = choose_cases(
            wanted, lineup, request, method, against.issue_times(request, times) if against else times
        )
        left_out += counts
        if beyond_data is not None:
            beyond_data = np.setdiff1d(beyond_data, list_cases(record, steps=request.steps).times)
        if len(cases):
            weights = None
            if places is not None:
                read, weights = around_places(read, places, request.lead)
                read = with_notes(read, weights.places.notes)
            record = stage.clean(stage.with_margin(read, request.lead))
            record = stage.for_hindcast(record, lineup, at=cases.times)
            cells, adjustment = stage.cells_wanted(record), gauges.adjustment_of(record)
            record = with_notes(record, notes_on_truth(adjustment, against))
            if against:
                cells, weights = {}, against.places_on(record)
            lineup = {label: _placed(model, record, weights) for label, model in lineup.items()}
            lineup = blended_lineup(lineup, read, request.lead, runs, cases.times)
            is_unbroken = not counts["thinned"] and (times is None or _is_run(times, record))
            trials.append(
                Trial(
                    number,
                    record,
                    lineup,
                    request,
                    method,
                    cases,
                    is_unbroken,
                    cells,
                    weights,
                    adjustment,
                    against,
                )
            )
    if beyond_data is not None and beyond_data.size:
        if at is not None or not trials:
            raise RainaheadError(
                f"{format_instant(beyond_data[0])} cannot be an issue time: the data must have that stamp, "
                "and the one a lead later. Give data that does, or choose other times."
            )
        left_out["unobserved"] += beyond_data.size
    names = [str(number) for number in range(len(records))]
    trials = _with_climatology(trials, [stage.clean(record) for record in training])
    with (cluster or Cluster()).opened() as map_batches:
        return run_trials(trials, left_out, records=names, reference=reference, map_batches=map_batches)


def _placed(model: Model, record: Observations, places: PlaceWeights | None) -> Model:
    return model.on(record, places) if isinstance(model, StoredForecasts) else model


def _check(records: Sequence[Observations], method: Method) -> None:
    kinds = {kind_of(record) for record in records}
    if len(kinds) > 1:
        raise RainaheadError("The data holds both grids and stations. Verify one kind at a time.")
    for record in records:
        check_rain(record)
    if method.margin and kinds == {"station"}:
        raise RainaheadError("A margin applies to grids only. Leave it out for stations.")
    if "scales" in method.model_fields_set and kinds == {"station"}:
        raise RainaheadError("--scales applies to grids only. Leave it out for stations.")


def _request(
    record: Observations,
    lineup: Mapping[str, Model],
    stored: Sequence[StoredForecasts],
    asked: dict[str, Any],
) -> Request:
    given = {name: value for name, value in asked.items() if value is not None}
    if stored:
        request = stored_request(record, stored, given)
    else:
        given.setdefault("lead", shortest_lead(lineup))
        request = make_request(record, **given)
    if not request.quantities:
        raise RainaheadError(
            "Only rain, total, peak and amount can be scored. Name one of them in variables."
        )
    check_models(record, lineup, request.lead)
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
