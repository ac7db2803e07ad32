"""`rainahead.forecast`"""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rainahead.api.extras import Extras
from rainahead.data.errors import RainaheadError
from rainahead.data.forecast import Forecast, make_forecast
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.request import QUANTITIES, make_request
from rainahead.data.times import Duration, Instant, format_duration, format_instant, parse_instant
from rainahead.data.windows import BORROWED_RAIN, Windows, cases_at, cut_windows
from rainahead.formats.options import ReadOptions
from rainahead.formats.reading import Source, read_record
from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike, resolve_model

log = logging.getLogger(__name__)
# Enough for every built-in grid model, and to tell the step, which is what picks the model.
_USUAL_FRAMES = 12
_THRESHOLDS = [f"{quantity}_threshold" for quantity in QUANTITIES]


def forecast(
    observations: Source,
    model: ModelLike | None = None,
    *,
    at: Instant | None = None,
    lead: Duration | None = None,
    every: Duration | None = None,
    variables: str | Sequence[str] | None = None,
    thresholds: float | Sequence[float] | None = None,
    members: int | None = None,
    seed: int = 0,
    no_gauge: bool = False,
    grid: Source | None = None,
    grid_model: ModelLike | None = None,
    **reading: Any,
) -> Forecast:
    """Forecast from the issue time `at`, by default the newest stamp. Nothing after it is used.

    `observations` is whatever `read` takes, and `reading` are its options. `model` is a name, a folder
    or a Model; without it, the shipped model for this kind of data runs. With `no_gauge`, a station's
    own rain is withheld from a model that can do without it. `grid` is the radar or ERA5 for a station
    model that was trained with one, and `grid_model` says where its grid model is, if that has moved.
    """
    options = ReadOptions.parse(**reading)
    extras = Extras(grid, grid_model, reading=options)
    until = None if at is None else parse_instant(at, name="at")
    record = read_record(observations, options, until=until, frames=_USUAL_FRAMES)
    extras.check([record])
    chosen = resolve_model(model, record)
    issue_time = _issue_time(record, until)
    record, notes = extras.for_forecast(record, chosen, issue_time)
    chosen.needs.check(record, model=chosen.name)
    is_grid = kind_of(record) == "grid"
    if (frames := chosen.needs.frames(step_of(record))) > max(
        _USUAL_FRAMES, record.sizes["time"]
    ) and is_grid:
        record = read_record(observations, options, until=until, frames=frames)
    if no_gauge:
        if is_grid:
            raise RainaheadError("no_gauge applies to stations only. Leave it out for grids.")
        record = record.assign_attrs({BORROWED_RAIN: 1})
    request = make_request(
        record,
        lead=chosen.needs.lead if lead is None else lead,
        every=every,
        variables=variables,
        thresholds=thresholds,
        members=members,
        seed=seed,
    )
    chosen.needs.check(record, model=chosen.name, lead=request.steps * request.step)
    windows = cut_windows(record, cases_at(record, np.array([issue_time.to_datetime64()])), chosen.needs)
    usable = windows.suffice(chosen.needs)
    if not usable.any():
        raise RainaheadError(" ".join([*notes, _too_little_history(chosen, windows, issue_time)]))
    predicted = chosen.predict(windows if usable.all() else windows[usable], request)
    if not usable.all():
        log.warning(
            "No forecast, for lack of recent data, at: %s",
            ", ".join(map(str, windows.sites["station"][~usable])),
        )
        predicted = predicted.assign_coords(case=np.flatnonzero(usable))
        predicted = predicted.reindex(case=np.arange(len(usable)), fill_value={"inputs": ""}).drop_vars(
            "case"
        )
    if (thresholds is not None or request.members) and not {"realization", *_THRESHOLDS} & set(
        predicted.dims
    ):
        log.warning("%s is deterministic: it gives no probabilities and no members.", chosen.name)
    if notes:
        predicted.attrs["notes"] = "\n".join([*notes, *predicted.attrs.get("notes", "").splitlines()])
    return make_forecast(predicted, record, issue_time=issue_time, model=chosen.name)


def _issue_time(record: Observations, at: pd.Timestamp | None) -> pd.Timestamp:
    """The last instant on the record's step that is not after `at`."""
    newest = pd.Timestamp(record["time"].values[-1])
    return newest if at is None else at - (at - newest) % step_of(record)


def _too_little_history(model: Model, windows: Windows, issue_time: pd.Timestamp) -> str:
    needs, step = model.needs, windows.step
    found = int(windows.frames_present(needs).sum(axis=1).max())
    return (
        f"Too little history at {format_instant(issue_time)}: {model.name} needs {needs.least_frames(step)} "
        f"of the last {needs.frames(step)} frames, {format_duration(step)} apart, and one of the newest two; "
        f"the data has {found}. Give more data, or choose another issue time with at."
    )
