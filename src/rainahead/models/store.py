"""A saved model is a folder: model.json beside its weights."""

import json
from pathlib import Path

from rainahead.data.needs import Needs
from rainahead.models.interface import Model, Provenance
from rainahead.models.registry import model_class
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import OutputKind, PathLike, check_folder, whole_files

FORMAT_VERSION = 1
MANIFEST = "model.json"


def _is_own(path: Path) -> bool:
    """Weights are known by the manifest beside them. Other programs, too, write a model.json."""
    return {"format_version", "needs", "fitted_on"} <= json.loads(
        path.with_name(MANIFEST).read_bytes()
    ).keys()


MODEL = OutputKind("part of a model", _is_own, (MANIFEST, "weights.safetensors"))


def save_model(model: Model, folder: PathLike) -> None:
    """Write the model's files. Anything else in the folder stays."""
    check_folder(folder, MODEL)
    with whole_files(folder, MODEL) as staging:
        manifest = {
            "format_version": FORMAT_VERSION,
            "model": model.name,
            "needs": model.needs.model_dump(mode="json"),
            "state": model.write_state(staging),
            **json.loads(model.provenance.model_dump_json()),
        }
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def open_model(folder: PathLike) -> Model:
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise RainaheadError(f"{folder} holds no {MANIFEST}. Give the folder that train wrote.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise RainaheadError(
                f"{folder} has model format {manifest['format_version']}, but this Rainahead reads up to "
                f"{FORMAT_VERSION}. Upgrade Rainahead."
            )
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
