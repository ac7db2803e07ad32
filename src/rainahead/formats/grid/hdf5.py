"""What the radar formats in HDF5 share."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rainahead.data.errors import RainaheadError
from rainahead.formats.input_file import InputFile


def open_hdf5(path: Path) -> h5py.File:
    # A frame is read once, so no cache; and a lock would stall the program that fills the folder.
    return h5py.File(path, rdcc_nbytes=0, locking=False)


def attribute(name: str, *groups: Any, default: Any = ...) -> Any:
    """From the first group that has it, as Python's own text or number."""
    for group in groups:
        if group is not None and name in group.attrs:
            value = np.ravel(group.attrs[name])[:1].tolist()[0]
            return value.decode().strip() if isinstance(value, bytes) else value
    if default is ...:
        raise RainaheadError(f"its header lacks {name}. Download or make the file again.")
    return default


def read_image(file: InputFile, name: str, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    with file.opened(open_hdf5) as root:
        stored = root[name][rows, columns]
    file.release()
    return stored[None]
