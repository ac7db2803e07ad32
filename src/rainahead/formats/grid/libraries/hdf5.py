"""h5py."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from rainahead.runtime.isolation import allow_time

# ODIM's deepest: dataset1/data1/quality1/what.
_DEEPEST = 4


@dataclass
class Node:
    """A group or an array without its values, to be used like h5py's."""

    name: str
    attrs: dict[str, Any]
    """One that cannot be read is there as its error."""
    children: dict[str, "Node"] = field(default_factory=dict)
    shape: Any = None
    dtype: Any = None

    def __iter__(self) -> Iterator[str]:
        return iter(self.children)

    def __getitem__(self, name: str) -> "Node":
        return self.children[name]

    def get(self, name: str) -> "Node | None":
        return self.children.get(name)


@dataclass
class Deflated:
    """Chunks of an image as they are stored: by their first row and column, whether raw, and the bytes."""

    shape: tuple[int, int]
    dtype: np.dtype
    chunks: dict[tuple[int, ...], tuple[int, bytes]]


def open_file(path: Path) -> Any:
    import h5py

    # A frame is read once, so no cache; and a lock would stall the program that fills the folder.
    return h5py.File(path, rdcc_nbytes=0, locking=False)


def tree(root: Any, marks: tuple[str, ...]) -> Node:
    """Every group, array and attribute, if the root holds one of `marks`. Otherwise the root alone."""
    return _node(root.id, "", _DEEPEST if any(mark in root for mark in marks) else 0)


def image(root: Any, name: str, rows: slice, columns: slice) -> np.ndarray | Deflated:
    array = root[name]
    allow_time(array.nbytes)
    if not _is_plainly_deflated(array):
        return array[rows, columns]
    firsts = (
        range(part.start // size * size, part.stop, size)
        for part, size in zip((rows, columns), array.chunks, strict=True)
    )
    return Deflated(
        array.chunks, array.dtype, {at: array.id.read_direct_chunk(at) for at in product(*firsts)}
    )


def _node(own: Any, name: str, depth: int) -> Node:
    """Through h5py's lower layer, which takes a third of the time."""
    from h5py import h5a, h5d, h5g, h5o

    attributes = (h5a.open(own, index=index) for index in range(h5a.get_num_attrs(own)))
    node = Node(name, {one.name.decode(errors="replace"): _value(one) for one in attributes})
    if isinstance(own, h5d.DatasetID):
        node.shape, node.dtype = own.shape, own.dtype
        own.get_storage_size()  # which walks the index of its chunks
    elif isinstance(own, h5g.GroupID) and depth:
        for link in own:
            child = link.decode(errors="replace")
            node.children[child] = _node(h5o.open(own, link), f"{name}/{child}", depth - 1)
    return node


def _value(attribute: Any) -> Any:
    try:
        values = np.empty(attribute.shape, attribute.dtype)
        attribute.read(values)
    except (OSError, TypeError, ValueError) as error:
        return ValueError(str(error))
    if values.dtype.hasobject:  # of these, only text can leave the process
        return np.array([item for item in values.flat if isinstance(item, bytes | str)])
    return values


def _is_plainly_deflated(array: Any) -> bool:
    from h5py import h5t, h5z

    layout = array.id.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters != [h5z.FILTER_DEFLATE] or array.dtype.kind not in "fiu":
        return False
    counts = (math.ceil(size / chunk) for size, chunk in zip(array.shape, array.chunks, strict=True))
    is_plain_number = array.id.get_type() == h5t.py_create(array.dtype)
    return is_plain_number and array.id.get_num_chunks() == math.prod(counts)
