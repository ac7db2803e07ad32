"""What the torch models share: their settings, their weights on disk, and a fingerprint of their data."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.torch import load
from torch import nn

from rainahead.data.observations import Observations
from rainahead.data.scaling import spread_runs
from rainahead.models.settings import Settings
from rainahead.training.checkpoint import tensors_as_bytes
from rainahead.training.settings import LoopSettings

WEIGHTS = "weights.safetensors"


class NeuralSettings(Settings, LoopSettings):
    """A model sets its own defaults by declaring a field again in a subclass."""


def save_weights(module: nn.Module, folder: Path, name: str = WEIGHTS) -> None:
    (folder / name).write_bytes(tensors_as_bytes(module.state_dict()))


def load_weights(
    module: nn.Module, folder: Path, name: str = WEIGHTS, *, may_lack: tuple[str, ...] = ()
) -> None:
    """Weights whose names start as in `may_lack` keep their present values if the file has none."""
    present = {key: value for key, value in module.state_dict().items() if key.startswith(may_lack)}
    module.load_state_dict(present | load((folder / name).read_bytes()))
    module.eval()


def fingerprint_of(records: Sequence[Observations], settings: LoopSettings) -> str:
    """For `Task.fingerprint`. Of a large grid on disk it reads evenly spread runs of frames."""
    if settings.checkpoints is None:
        return ""
    checksum = zlib.crc32(repr([(dict(record.sizes), list(record)) for record in records]).encode())
    for record in records:
        checksum = zlib.crc32(record["time"].values.tobytes(), checksum)
    for run in spread_runs(records):
        for variable in run.data_vars.values():
            checksum = zlib.crc32(np.ascontiguousarray(variable.values).data, checksum)
    return f"{checksum:08x}"
