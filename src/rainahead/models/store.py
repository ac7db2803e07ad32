"""Open a saved model: a folder with model.json and the weights."""

from pathlib import Path
from typing import Any

from rainahead.data.needs import Needs
from rainahead.models.interface import Model
from rainahead.models.manifest import MANIFEST, Provenance, address_of, read_manifest
from rainahead.models.own_classes import loaded_class
from rainahead.models.registry import is_model_name, model_class
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike


def open_model(folder: PathLike, kind: type[Model] | None = None) -> Model:
    """`kind` is the class that the user named for it."""
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise RainaheadError(f"{folder} holds no {MANIFEST}. Give the folder that train wrote.")
    try:
        manifest = read_manifest(folder)
        needs = Needs.model_validate(manifest["needs"])
        kind = _class_of(manifest, folder, kind)
        model = kind.read_state(folder, manifest["state"], needs)
        model.provenance = Provenance(**{name: manifest[name] for name in Provenance.model_fields})
    except (RainaheadError, ImportError):
        raise
    except Exception as error:  # each library of weights raises its own kind for a damaged file
        changed = f", or {kind.__name__} has changed since" if kind and address_of(kind) else ""
        raise RainaheadError(
            f"The model in {folder} is damaged{changed} "
            f"({type(error).__name__}: {error}). Copy or train it again."
        ) from error
    return model


def _class_of(manifest: dict[str, Any], folder: Path, named: type[Model] | None) -> type[Model]:
    """A folder may come from anyone, so the class that it names is looked for, but never imported."""
    name, address = manifest["model"], manifest.get("class")
    if named:
        if named.name != name:
            raise RainaheadError(f"{folder} holds a {name} model, not a {named.name}. Name its own class.")
        return named
    if not address:
        return model_class(name)
    if kind := loaded_class(address):
        return kind
    if is_model_name(name) and address_of(model_class(name)):  # an installed package's
        return model_class(name)
    module, _, own = address.partition(":")
    module = "MODULE" if module == "__main__" else module
    raise RainaheadError(
        f"{folder} needs the class {own}, and Rainahead runs no code that you did not name. If you trust it, "
        f"give the model as {module}:{own}@{folder}, or in Python import the class first."
    )
