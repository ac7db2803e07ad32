"""Open a saved model: a folder with model.json and the weights."""

from pathlib import Path

from rainahead.data.needs import Needs
from rainahead.models.interface import Model
from rainahead.models.manifest import MANIFEST, Provenance, read_manifest
from rainahead.models.registry import model_class
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike


def open_model(folder: PathLike) -> Model:
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise RainaheadError(f"{folder} holds no {MANIFEST}. Give the folder that train wrote.")
    try:
        manifest = read_manifest(folder)
        needs = Needs.model_validate(manifest["needs"])
        model = model_class(manifest["model"]).read_state(folder, manifest["state"], needs)
        model.provenance = Provenance(**{name: manifest[name] for name in Provenance.model_fields})
    except (RainaheadError, ImportError):
        raise
    except Exception as error:  # each library of weights raises its own kind for a damaged file
        raise RainaheadError(
            f"The model in {folder} is damaged ({type(error).__name__}: {error}). Copy or train it again."
        ) from error
    return model
