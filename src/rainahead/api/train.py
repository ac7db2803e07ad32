"""`rainahead.train`: split, fit, hindcast on the test part, save."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from rainahead.api.config import read_config
from rainahead.api.extras import Extras
from rainahead.api.verify import verify
from rainahead.data.delays import DelayLike
from rainahead.data.footprint import footprints_of, was_fitted_on
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.request import default_lead, make_request
from rainahead.data.splits import Parts, split_records
from rainahead.data.windows import list_cases
from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.inputs.records import read_inputs
from rainahead.models.interface import Model
from rainahead.models.registry import DEFAULT_MODELS, model_class
from rainahead.models.resolve import ModelLike
from rainahead.models.settings import Settings
from rainahead.models.store import MANIFEST, MODEL
from rainahead.report.own_files import REPORT
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, check_folder
from rainahead.runtime.times import format_instant
from rainahead.training.ranks import is_first_process

log = logging.getLogger(__name__)
# Removed when a run ends, so its name must not be that of a folder which users keep.
CHECKPOINTS = "rainahead-checkpoints"
_OPTIMISTIC = (
    "Optimistic: the paper's random six-hour blocks put hours of the same storms into training and test."
)


def train(
    observations: Source,
    model: str | None = None,
    *,
    output: PathLike | None = None,
    config: PathLike | None = None,
    grid: Source | None = None,
    grid_model: ModelLike | None = None,
    delay: DelayLike | None = None,
    **options: Any,
) -> Model:
    """Fit a model, and score it on the part of the data that was held out.

    `options` are the model's settings (minutes, steps, seed, lead, split, ...) and the options of
    `read`. They win over those in the TOML file `config`. With `output`, the model is saved in that
    folder beside its report, and a run that was killed resumes from there.

    At stations, `grid` is radar or ERA5, whose nowcast by `grid_model` and other fields become
    predictors. `delay`, like {"pwv": "45min"}, withholds a variable for so long before each issue time.
    """
    folder = None if output is None else Path(output).expanduser()
    if folder:
        check_folder(folder, MODEL, REPORT)
    options |= {"grid": grid, "grid_model": grid_model, "delay": delay}
    given = {name: value for name, value in options.items() if value is not None}
    options = (read_config(config, given) if config else {}) | given
    name = options.pop("model", None)
    reading = {key: options.pop(key) for key in list(options) if key in InputOptions.model_fields}
    read_options = InputOptions.parse(**reading)
    extras = Extras(
        options.pop("grid", None), options.pop("grid_model", None), options.pop("delay", None), read_options
    )
    records = read_inputs(observations, read_options)
    extras.check(records)
    kind = model_class(model or name or DEFAULT_MODELS[kind_of(records[0])])
    defaults: dict[str, Any] = {
        "lead": default_lead(records[0]),
        "checkpoints": folder and folder / CHECKPOINTS,
    }
    settings = _settings(kind, defaults | options, records, config)

    records = extras.for_training(records, lead=pd.Timedelta(settings.lead))
    parts = _split(records, settings)
    settings = settings.model_copy(update={"predictors": extras.predictors(settings.predictors, parts.train)})
    fitted = kind.fit(parts.train, parts.validation, settings)
    own = fitted.provenance
    fitted.provenance = own.model_copy(
        update={
            "settings": settings.model_dump(mode="json"),
            "fitted_on": own.fitted_on + footprints_of([*parts.train, *parts.validation] * kind.is_learned),
            "notes": own.notes + (_OPTIMISTIC,) * (settings.split == "paper"),
        }
    )
    fitted.provenance = extras.recorded(fitted)
    if not is_first_process():
        return fitted
    if folder:  # before scoring, so that the work is safe whatever happens then
        _save_anew(fitted, folder)
    _score(fitted, parts, settings, folder)
    return fitted


def _settings(
    kind: type[Model], options: dict[str, Any], records: list[Observations], config: PathLike | None
) -> Settings:
    """Checked against the model and the data, before any time is spent."""
    if len({kind_of(record) for record in records}) > 1:
        raise RainaheadError("The data holds both grids and stations. Train on one kind at a time.")
    try:
        settings = kind.settings_type.parse(**options)
    except RainaheadError as error:
        raise RainaheadError(f"Training {kind.name}{f' with {config}' if config else ''}: {error}") from None
    make_request(min(records, key=step_of), lead=settings.lead, variables="rain")
    if not kind.is_learned:
        kind.needs.check(records[0], model=kind.name)
    if not settings.predictors:
        return settings
    held = [str(name) for record in records for name in record.data_vars]
    spellings = {name.lower(): name for name in held}
    names = tuple(name if name in held else spellings.get(name.lower(), name) for name in settings.predictors)
    return settings.model_copy(update={"predictors": names})


def _save_anew(model: Model, folder: Path) -> None:
    """An earlier model's report must not pass for this one's, which may get none."""
    is_retrained = (folder / MANIFEST).is_file()
    model.save(folder)
    if is_retrained:
        check_folder(folder, REPORT)
        for name in REPORT.files:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)


def _split(records: list[Observations], settings: Settings) -> Parts:
    step, asked = max(map(step_of, records)), settings.history or 0
    # More history than any model looks back by itself; what is not needed is never loaded.
    history = max(
        pd.Timedelta(days=2), 24 * step, asked * step if isinstance(asked, int) else pd.Timedelta(asked)
    )
    parts = split_records(
        records,
        lead=pd.Timedelta(settings.lead),
        history=history,
        method=settings.split,
        validation_from=settings.validation_from and pd.Timestamp(settings.validation_from),
        test_from=settings.test_from and pd.Timestamp(settings.test_from),
        seed=settings.seed,
    )
    if not parts.validation:
        log.warning("%s for validation, so training cannot stop early.", _why_no_part(settings))
    return parts


def _why_no_part(settings: Settings) -> str:
    has_dates = settings.validation_from or settings.test_from
    return "The split's dates leave no part" if has_dates else "The data is too short to keep a part"


def _parent_saw(test: Observations, model: Model, settings: Settings) -> bool:
    has_parent = str(getattr(settings, "start_from", None)).lower() not in ("none", "scratch")
    cases = list_cases(test, steps=1)
    return has_parent and bool(was_fitted_on(model.provenance.fitted_on, test, cases, steps=1).all())


def _score(model: Model, parts: Parts, settings: Settings, folder: Path | None) -> None:
    if not parts.test:
        log.warning("%s for testing, so the model has no scores.", _why_no_part(settings))
        return
    log.info("Scoring on the test part, up to %s", format_instant(parts.test[-1]["time"].values[-1]))
    try:
        scores = verify(parts.test, models=[model], lead=settings.lead, training=parts.train, output=folder)
    except RainaheadError as error:
        log.warning("The model is trained, but has no scores: %s", error)
        if _parent_saw(parts.test[0], model, settings):
            log.warning(
                "The model that it started from had seen the test part. Train with --from scratch for scores."
            )
        return
    overall = scores[scores["season"] == "all"]
    rows = tuple(json.loads(overall[overall["lead"] == "all"].to_json(orient="records")))
    model.provenance = model.provenance.model_copy(update={"scores": rows})
    if folder:
        model.save(folder)
