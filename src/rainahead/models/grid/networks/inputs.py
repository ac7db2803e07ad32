"""Which variables and how much history a network reads, and so which data it accepts later."""

import logging
import math
from collections.abc import Sequence
from datetime import timedelta

from rainahead.data.needs import Needs, cells_like
from rainahead.data.observations import Observations, step_of
from rainahead.data.scaling import Scale, summarise
from rainahead.models.settings import Settings
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR, format_duration

log = logging.getLogger(__name__)
MOST_FRAMES = 96


def choose_inputs(
    train: Sequence[Observations],
    validation: Sequence[Observations],
    settings: Settings,
    *,
    lead: timedelta,
    model: str,
) -> tuple[Needs, dict[str, Scale]]:
    """The scaling comes from `train` alone, with rain first."""
    records = [*train, *validation]
    named = tuple(dict.fromkeys(["rain", *(settings.predictors or ())]))
    step = _one_step(records, model)
    wanted = Needs(
        kind="grid", variables=named, history=settings.history or (3 if step >= HOUR else 4), least_history=1
    )
    for record in records:
        wanted.check(record, model=model)
    frames = wanted.frames(step)
    if frames + math.ceil(lead / step) > MOST_FRAMES:
        raise RainaheadError(
            f"{model} takes at most {MOST_FRAMES} frames of history and lead together. Shorten one."
        )
    if frames >= 1 + max(record.sizes["time"] for record in train):
        raise RainaheadError(f"Too little history: {model} is to read {frames} frames. Give a longer record.")
    scaling = _fit_scaling(train, records, named, takes_all=settings.predictors is None)
    needs = Needs(
        kind="grid",
        variables=tuple(scaling),
        history=frames,
        least_history=max(1, frames - 1),
        steps=(step, step),
        cells_km=cells_like(records),
        lead=lead,
        longest_lead=math.ceil(lead / step) * step,
    )
    return needs, scaling


def _one_step(records: Sequence[Observations], model: str) -> timedelta:
    steps = sorted({step_of(record) for record in records})
    if len(steps) > 1:
        raise RainaheadError(
            f"{model} learns one time step, but the data has {' and '.join(map(format_duration, steps))}. "
            "Train on data of one step, or choose lagrangian."
        )
    return steps[0]


def _fit_scaling(
    train: Sequence[Observations], records: Sequence[Observations], named: Sequence[str], *, takes_all: bool
) -> dict[str, Scale]:
    common = [str(name) for name in train[0] if all(name in record for record in records)]
    summaries = summarise(train, list(dict.fromkeys([*named, *(common if takes_all else ())])))
    if empty := [name for name in named if not summaries[name].count]:
        raise RainaheadError(f"The training part holds no value of {empty[0]}. Check the data with inspect.")
    # A case needs every predictor, so a patchy one would cost most of the cases.
    patchy = [
        name
        for name, held in summaries.items()
        if name not in named and held.count < summaries["rain"].count / 2
    ]
    if patchy:
        log.warning("Not used, as more than half is missing: %s", ", ".join(patchy))
    return {name: Scale.of(name, summary) for name, summary in summaries.items() if name not in patchy}
