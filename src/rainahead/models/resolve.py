"""From what a user calls a model (nothing, a name, a folder, a class) to the model itself."""

import os
from functools import cache
from pathlib import Path

from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.models.interface import Model
from rainahead.models.manifest import MANIFEST
from rainahead.models.own_classes import OWN_MODEL, checked_class, import_class
from rainahead.models.registry import DEFAULT_MODELS, is_model_name, model_class, model_names
from rainahead.models.store import open_model
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike
from rainahead.runtime.times import HOUR

ModelLike = Model | type[Model] | PathLike
SHIPPED = Path(__file__).parent / "shipped"


def resolve_model(model: ModelLike | None, record: Observations | None = None) -> Model:
    """A saved folder wins over a model of the same name. The record picks among shipped weights."""
    if isinstance(model, Model):
        return model
    if callable(model):
        return _untrained(checked_class(model), "CLASS")
    if not isinstance(model, str | os.PathLike | None):
        raise RainaheadError(f"A model is given as a name, a folder or a Model, not as {model!r}.")
    if isinstance(model, str) and not is_saved_model(model) and (own := OWN_MODEL.fullmatch(model)):
        kind = import_class(own["module"], own["name"])
        return open_model(own["folder"], kind) if own["folder"] else _untrained(kind, model)
    if model is not None and (not isinstance(model, str) or is_saved_model(model)):
        return open_model(model)
    return model_named(model or DEFAULT_MODELS["grid" if record is None else kind_of(record)], record)


def model_named(name: str, record: Observations | None = None) -> Model:
    """A shipped or installed model. It takes no module:Class, so the name may come from a stored file."""
    if shipped := _shipped_name(name.lower(), record):
        return _open_shipped(shipped)
    if not is_model_name(name):
        raise RainaheadError(
            f"{name!r} is neither a folder with a {MANIFEST} nor a model. "
            f"The models are: {', '.join(model_names())}."
        )
    return _untrained(model_class(name), name)


def class_to_train(model: str | type[Model]) -> type[Model]:
    """From a name, module:Class or the class itself."""
    if not isinstance(model, str | os.PathLike):
        return checked_class(model)
    if not (own := OWN_MODEL.fullmatch(str(model))):
        return model_class(str(model))
    if own["folder"]:
        raise RainaheadError(f"To train on from {own['folder']}, give it with --from, and the class alone.")
    return import_class(own["module"], own["name"])


def folder_of(model: ModelLike | None) -> Path | None:
    """Where a model that is given as a folder, or as module:Class@folder, is kept."""
    own = OWN_MODEL.fullmatch(model) if isinstance(model, str) else None
    folder = str(model) if is_saved_model(model) else own and own["folder"]
    return Path(folder).expanduser().resolve() if folder else None


def is_saved_model(model: ModelLike | None) -> bool:
    """Whether this is the folder of a model, rather than a name or a Model."""
    return isinstance(model, str | os.PathLike) and (Path(model).expanduser() / MANIFEST).is_file()


def _untrained(kind: type[Model], given: str) -> Model:
    if kind.is_learned:
        raise RainaheadError(
            f"{kind.name} has to be trained first: rainahead train FILES --model {given} -o FOLDER"
        )
    return kind()


def _shipped_name(name: str, record: Observations | None) -> str | None:
    if name == "lagrangian":
        name += "-hourly" if record is not None and step_of(record) >= HOUR else "-radar"
    return name if name in {folder.name for folder in SHIPPED.glob("*")} else None


@cache
def _open_shipped(name: str) -> Model:
    return open_model(SHIPPED / name)
