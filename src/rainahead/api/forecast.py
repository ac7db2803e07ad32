"""`rainahead.forecast`"""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.api.extras import Extras
from rainahead.api.write import check_output, suffix_of, write, write_as_it_comes
from rainahead.data.forecast import Forecast, make_forecast
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.request import QUANTITIES, Request, make_request
from rainahead.data.windows import Windows, cases_at, cut_windows, without_gauge
from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_input
from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike, resolve_model
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.times import Duration, Instant, format_duration, format_instant, parse_instant

log = logging.getLogger(__name__)
# Enough for every built-in grid model, and to tell the step, which is what picks the model.
_USUAL_FRAMES = 12
_CHANCES = {"realization", *(f"{quantity}_threshold" for quantity in QUANTITIES)}
_MOST_GIGABYTES = 32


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
    output: PathLike | None = None,
    **reading: Any,
) -> Forecast:
    """Forecast from the issue time `at`, by default the newest stamp. Nothing after it is used.

    `observations` is whatever `read` takes, and `reading` are its options. `model` is a name, a folder
    or a Model; without it, the shipped model for this kind of data runs. With `no_gauge`, a station's
    own rain is withheld from a model that can do without it. `grid` is the radar or ERA5 for a station
    model that was trained with one, and `grid_model` says where its grid model is, if that has moved.
    With `output`, the forecast is also written there. A grid goes to .zarr lead by lead, which bounds
    the memory, and the forecast that is returned then reads from that store.
    """
    if output is not None:
        check_output(output)
    options = InputOptions.parse(**reading)
    extras = Extras(grid, grid_model, reading=options)
    until = None if at is None else parse_instant(at, name="at")
    record = read_input(observations, options, until=until, frames=_USUAL_FRAMES)
    extras.check([record])
    chosen = resolve_model(model, record)
    issue_time = _issue_time(record, until)
    record, notes = extras.for_forecast(record, chosen, issue_time)
    chosen.needs.check(record, model=chosen.name)
    is_grid, frames = kind_of(record) == "grid", chosen.needs.frames(step_of(record))
    if is_grid and frames > max(_USUAL_FRAMES, record.sizes["time"]):
        record = read_input(observations, options, until=until, frames=frames)
    record = without_gauge(record) if no_gauge else record
    chosen.check_gauge(record)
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
    is_streamed = is_grid and output is not None and suffix_of(output) == ".zarr"
    _check_size(record, request, leads=1 if is_streamed else len(request.lead_steps))
    windows = cut_windows(record, cases_at(record, np.array([issue_time.to_datetime64()])), chosen.needs)
    usable = windows.suffice(chosen.needs)
    if not usable.any():
        raise RainaheadError(" ".join([*notes, _too_little_history(chosen, windows, record)]))
    finish = partial(make_forecast, record=record, issue_time=issue_time, model=chosen.name)
    if output is not None and is_streamed:
        made = write_as_it_comes(map(finish, chosen.predict_in_parts(windows, request)), output)
    else:
        made = finish(_predict(chosen, windows, request, usable))
        if notes:
            made.attrs["notes"] = "\n".join([*notes, *made.attrs.get("notes", "").splitlines()])
        if output is not None:
            write(made, output)
    if (thresholds is not None or request.members) and not _CHANCES & set(made.dims):
        log.warning("%s is deterministic: it gives no probabilities and no members.", chosen.name)
    return made


def _predict(model: Model, windows: Windows, request: Request, usable: np.ndarray) -> xr.Dataset:
    """Stations that lack the history get NaN."""
    if usable.all():
        return model.predict(windows, request)
    lacking = ", ".join(map(str, windows.sites["station"][~usable]))
    log.warning("No forecast, for lack of recent data, at: %s", lacking)
    predicted = model.predict(windows[usable], request).assign_coords(case=np.flatnonzero(usable))
    return predicted.reindex(case=np.arange(len(usable)), fill_value={"inputs": ""}).drop_vars("case")


def _check_size(record: Observations, request: Request, *, leads: int) -> None:
    cells = math.prod(size for name, size in record.sizes.items() if name in ("y", "x", "station"))
    if (gigabytes := request.maps_per_lead * leads * cells * 4 / 1e9) > _MOST_GIGABYTES:
        raise RainaheadError(
            f"This forecast would hold {gigabytes:.0f} GB at once; the limit is {_MOST_GIGABYTES} GB. "
            "Write it to .zarr, or ask for less with members, every, variables or bbox."
        )


def _issue_time(record: Observations, at: pd.Timestamp | None) -> pd.Timestamp:
    """The last instant on the record's step that is not after `at`."""
    newest = pd.Timestamp(record["time"].values[-1])
    return newest if at is None else at - (at - newest) % step_of(record)


def _too_little_history(model: Model, windows: Windows, record: Observations) -> str:
    needs, step = model.needs, windows.step
    found = int(windows.frames_present(needs).sum(axis=1).max())
    return (
        f"Too little history at {format_instant(windows.issue_times[0])}: {model.name} needs "
        f"{needs.least_frames(step)} of the last {needs.frames(step)} frames, {format_duration(step)} apart, "
        f"and one of the newest two. The data has {found} of them, and its newest stamp is "
        f"{format_instant(record['time'].values[-1])}. Give more data, or choose another issue time with at."
    )
