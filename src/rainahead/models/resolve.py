"""From what a user calls a model (nothing, a name, a folder) to the model itself."""

import os
from functools import cache
from pathlib import Path

from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.models.interface import Model
from rainahead.models.manifest import MANIFEST
from rainahead.models.registry import DEFAULT_MODELS, is_model_name, model_class, model_names
from rainahead.models.store import open_model
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.times import HOUR

ModelLike = Model | PathLike
SHIPPED = Path(__file__).parent / "shipped"


def resolve_model(model: ModelLike | None, record: Observations | None = None) -> Model:
    """A saved folder wins over a model of the same name. The record picks among shipped weights."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike | None):
        raise RainaheadError(f"A model is given as a name, a folder or a Model, not as {model!r}.")
    if model is not None and (not isinstance(model, str) or is_saved_model(model)):
        return open_model(model)
    name = model or DEFAULT_MODELS["grid" if record is None else kind_of(record)]
    if shipped := _shipped_name(name.lower(), record):
        return _open_shipped(shipped)
    if not is_model_name(name):
        raise RainaheadError(
            f"{name!r} is neither a folder with a {MANIFEST} nor a model. "
            f"The models are: {', '.join(model_names())}."
        )
    if (kind := model_class(name)).is_learned:
        raise RainaheadError(
            f"{name} has to be trained first: rainahead train FILES --model {name} -o FOLDER"
        )
    return kind()


def is_saved_model(model: ModelLike | None) -> bool:
    """Whether this is the folder of a model, rather than a name or a Model."""
    return isinstance(model, str | os.PathLike) and (Path(model).expanduser() / MANIFEST).is_file()


def _shipped_name(name: str, record: Observations | None) -> str | None:
    if name == "lagrangian":
        name += "-hourly" if record is not None and step_of(record) >= HOUR else "-radar"
    return name if name in {folder.name for folder in SHIPPED.glob("*")} else None


@cache
def _open_shipped(name: str) -> Model:
    return open_model(SHIPPED / name)
