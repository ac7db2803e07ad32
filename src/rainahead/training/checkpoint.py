"""A run's whole state in one safetensors file, named after what the run started from."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from rainahead.runtime.outputs import whole_output
from rainahead.training.devices import map_tensors

log = logging.getLogger(__name__)
FORMAT_VERSION = 2
Groups = Mapping[str, Mapping[str, Tensor]]


def checkpoint_path(folder: Path, *, text: str, tensors: Any) -> Path:
    """Any change in `text` or `tensors` gives another file, so no run resumes from another's state."""
    digest = hashlib.sha256(f"{FORMAT_VERSION} {text}".encode())
    map_tensors(
        lambda tensor: digest.update(_portable(tensor).flatten().view(torch.uint8).numpy().data), tensors
    )
    return folder.expanduser() / f"{digest.hexdigest()[:24]}.safetensors"


def tensors_as_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: _portable(tensor) for name, tensor in tensors.items()}, metadata)


def write_checkpoint(path: Path, groups: Groups, facts: Mapping[str, Any]) -> None:
    flat = {f"{group}/{name}": tensor for group, held in groups.items() for name, tensor in held.items()}
    with whole_output(path) as partial:
        partial.write_bytes(tensors_as_bytes(flat, {"facts": json.dumps(facts)}))


def read_checkpoint(path: Path) -> tuple[Groups, dict[str, Any]] | None:
    if not path.is_file():
        return None
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as stored:
            for key in stored.keys():  # noqa: SIM118 (not a mapping)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = stored.get_tensor(key).clone()
            return groups, json.loads(stored.metadata()["facts"])
    except SafetensorError:
        log.warning("The checkpoint %s is damaged, so training starts again.", path)
        return None


def _portable(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
