"""The models that are compared on a record: those asked for, and always the baselines."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from rainahead.data.observations import Kind, Observations, kind_of, notes_of
from rainahead.data.windows import IN_PART
from rainahead.models.interface import Model
from rainahead.models.registry import model_class
from rainahead.models.resolve import ModelLike, folder_of, is_saved_model, resolve_model
from rainahead.runtime.errors import RainaheadError
from rainahead.scores.sums import Sums
from rainahead.scores.table import Key
from rainahead.verification.trial import Trial, within_reach

Models = ModelLike | Sequence[ModelLike | None] | Mapping[str, ModelLike] | None
BASELINES: dict[Kind, tuple[str, ...]] = {
    "grid": ("extrapolation", "persistence"),
    "station": ("persistence",),
}
CLIMATOLOGY = "climatology"
LEAST_CLIMATE_DAYS = 30


def line_up(models: Models, record: Observations, stored: Mapping[str, Model]) -> dict[str, Model]:
    """By label. With nothing to score, the shipped model runs."""
    if isinstance(models, Mapping):
        named = [(str(label), resolve_model(model, record)) for label, model in models.items()]
    else:
        listed: Any = (
            [models] if isinstance(models, Model | type | str) or hasattr(models, "__fspath__") else models
        )
        if not listed:
            listed = [] if stored else [None]
        given = {id(model) if isinstance(model, Model) else model: model for model in listed}.values()
        named = [_labelled(model, record) for model in given if not _is_baseline(model, record)]
    baselines = {name: model_class(name)() for name in BASELINES[kind_of(record)]}
    lineup: dict[str, Model] = {}
    for label, model in [*named, *stored.items()]:
        if type(model) is not type(baselines.get(label)):
            lineup[_unused(label, {*lineup, *baselines})] = model
    return lineup | baselines


def shortest_lead(models: Mapping[str, Model]) -> timedelta | None:
    """Of the models that have a lead of their own."""
    return min((model.needs.lead for model in models.values() if model.needs.lead), default=None)


def check_rain(record: Observations) -> None:
    if "rain" not in record:
        raise RainaheadError("The data holds no rain to score against. Add a gauge or a radar with --target.")


def check_models(record: Observations, models: Mapping[str, Model], lead: pd.Timedelta) -> None:
    for label, model in models.items():
        model.check_gauge(record)
        model.needs.check(record, model=label, lead=lead)


def notes_on(record: Observations, models: Mapping[str, Model]) -> list[str]:
    """The caveats of a record and of the models that are scored on it, their training data's included."""
    own, notes = notes_of(record), []
    for label, model in models.items():
        notes += [f"{label}: {note}" for note in model.provenance.notes if note not in own]
        notes += [f"{label}, in training: {note}" for note in model.provenance.data_notes if note not in own]
    return own + notes


def fit_climatology(trial: Trial, training: Sequence[Observations]) -> Model | None:
    """From the training records, or else from what precedes the first case. None if that is too little.

    It never sees a stamp that is scored, whatever was given for training.
    """
    names = set(trial.record["station"].values)
    own = [record for record in training if names & set(record["station"].values)] or list(training)
    earlier = trial.record.drop_vars(IN_PART, errors="ignore").sel(time=slice(None, trial.cases.times[0]))
    lead = trial.request.lead
    with_rain = [
        record.isel(time=~within_reach(record["time"].values, trial.cases.times, trial.request.step, lead))
        for record in own or [earlier]
        if "rain" in record
    ]
    days = sum(map(_days_with_rain_data, with_rain))
    if days < LEAST_CLIMATE_DAYS:
        return None
    kind = model_class(CLIMATOLOGY)
    try:
        model = kind.fit(with_rain, [], kind.settings_type.parse(lead=lead))
    except RainaheadError:
        return None
    return None if model.needs.misfit(trial.record, lead=lead) else model


def add_reference_brier(sums: Mapping[Key, Sums], trial: Trial) -> dict[tuple[str, float], set[str]]:
    """Give each block the Brier sum of one constant frequency, the same for all models.

    It is the training frequency of the first model that records one, and else the frequency among the
    scored cases. Returns which it was, per quantity and threshold.
    """
    groups: dict[tuple[str, float], list[Sums]] = {}
    for key, own in sums.items():
        if key.record == trial.number:
            groups.setdefault((key.quantity, key.lead_minutes), []).append(own)
    sources: dict[tuple[str, float], set[str]] = {}
    for (quantity, minutes), blocks in groups.items():
        rates = np.sum([own["events"] for own in blocks], axis=0) / max(
            sum(own["cells"] for own in blocks), 1
        )
        for number, threshold in enumerate(trial.request.thresholds[quantity]):
            known = _training_frequency(trial.models, quantity, threshold, pd.Timedelta(minutes=minutes))
            source, rates[number] = known or ("frequency in the scored cases", rates[number])
            sources.setdefault((quantity, threshold), set()).add(source)
        for own in blocks:
            own["reference_brier"] = own["cells"] * rates**2 + own["events"] * (1 - 2 * rates)
    return sources


def _training_frequency(
    models: Mapping[str, Model], quantity: str, threshold: float, lead: pd.Timedelta
) -> tuple[str, float] | None:
    for label, model in models.items():
        if hasattr(model, "base_rate") and math.isfinite(rate := model.base_rate(quantity, threshold, lead)):
            return f"training frequency of {label}", rate
    return None


def _days_with_rain_data(record: Observations) -> int:
    seen = record["rain"].notnull().any("station").values
    return len(np.unique(record["time"].values[seen].astype("datetime64[D]")))


def _is_baseline(model: ModelLike | None, record: Observations) -> bool:
    """Climatology needs no training by the user: it is fitted here."""
    is_name = isinstance(model, str) and not is_saved_model(model)
    return is_name and kind_of(record) == "station" and str(model).lower() == CLIMATOLOGY


def _labelled(model: ModelLike | None, record: Observations) -> tuple[str, Model]:
    resolved = resolve_model(model, record)
    return folder.name if (folder := folder_of(model)) else resolved.name, resolved


def _unused(label: str, taken: set[str]) -> str:
    candidates = (label, *(f"{label} ({number})" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)
