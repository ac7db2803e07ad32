"""What the radar formats in HDF5 share."""

import math
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from rainahead.formats.input_file import InputFile
from rainahead.formats.limits import check_grid_size
from rainahead.runtime.errors import RainaheadError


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
        image = root[name]
        stored = _inflate(image, rows, columns) if _is_plainly_deflated(image) else image[rows, columns]
    file.release()
    return stored[None]


def _is_plainly_deflated(image: h5py.Dataset) -> bool:
    layout = image.id.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters != [h5py.h5z.FILTER_DEFLATE] or image.dtype.kind not in "fiu":
        return False
    counts = (math.ceil(size / chunk) for size, chunk in zip(image.shape, image.chunks, strict=True))
    is_plain_number = image.id.get_type() == h5py.h5t.py_create(image.dtype)
    return is_plain_number and image.id.get_num_chunks() == math.prod(counts)


def _inflate(image: h5py.Dataset, rows: slice, columns: slice) -> np.ndarray:
    """Chunk by chunk with ISA-L, which is about twice as fast as the zlib inside HDF5."""
    height, width = image.chunks
    check_grid_size(height, width)
    top, left = rows.start // height * height, columns.start // width * width
    stored = np.empty((rows.stop - top, columns.stop - left), image.dtype)
    for row, column in product(range(top, rows.stop, height), range(left, columns.stop, width)):
        is_raw, data = image.id.read_direct_chunk((row, column))
        if not is_raw:
            size, inflater = height * width * stored.itemsize, isal_zlib.decompressobj()
            data = inflater.decompress(data, size + 1)
            if not inflater.eof:
                raise EOFError("a chunk does not end where it should")
        part = stored[row - top : row - top + height, column - left : column - left + width]
        part[...] = np.frombuffer(data, stored.dtype).reshape(height, width)[: len(part), : part.shape[1]]
    return stored[rows.start - top :, columns.start - left :]
