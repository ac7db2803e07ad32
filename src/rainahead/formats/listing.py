"""From paths, patterns and folders to the names of files. Plain strings keep large archives quick."""
# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH118, PTH207, PTH208

import glob
import os
from collections.abc import Iterable, Iterator

from rainahead.formats.input_file import errors_naming
from rainahead.runtime.errors import RainaheadError

GRID_SUFFIXES = (".nc", ".nc4", ".h5", ".hdf", ".hdf5", ".grib", ".grib2", ".grb", ".grb2", ".tif", ".tiff")
_DATA_SUFFIXES = (*GRID_SUFFIXES, ".gz")
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".lock", "~")
_COMPANIONS = (".idx", ".xml", ".ovr", ".tfw", ".prj", ".md5", ".sha256", ".md", ".html", ".pdf", ".toml")
_PICTURES = (".png", ".jpg", ".svg")
_NO_DATA_ENDS = (*_UNFINISHED, *_COMPANIONS, *_PICTURES, ".json", "thumbs.db", "desktop.ini")
_NO_DATA_STARTS = (".", "~$", "__macosx", "readme", "license", "licence")
# More names than this come from a shell's pattern, and the oldest may be gone by now without harm.
_MOST_TYPED = 100
ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata")


def list_files(given: list[str]) -> list[str]:
    """Every file and Zarr store, once. Hidden, unfinished and companion files count only if given alone."""
    found: list[str] = []
    for entry in given:
        # A shell turns radar/* into many names, so those are sifted like a folder's.
        is_sifted = len(given) > 1 and not may_hold_data(last_name(entry))
        if is_sifted and (
            os.path.exists(entry) or last_name(entry).startswith(".") or entry.endswith(_UNFINISHED)
        ):
            continue
        if len(given) > _MOST_TYPED and entry.endswith(_DATA_SUFFIXES) and not glob.has_magic(entry):
            found.append(entry)
        else:
            found += _expand(entry)
    if not found:
        raise RainaheadError(f"No data file among {', '.join(given[:3]) or 'the input'}. Give data files.")
    return list(dict.fromkeys(found))


def last_name(path: str) -> str:
    return path[max(path.rfind("/"), path.rfind(os.sep)) + 1 :]


def may_hold_data(name: str) -> bool:
    if name.endswith(_DATA_SUFFIXES):
        return name[0] != "."
    name = name.lower()
    return not (name.startswith(_NO_DATA_STARTS) or name.endswith(_NO_DATA_ENDS)) or name in (".", "..")


def is_zarr(path: str) -> bool:
    return any(os.path.exists(os.path.join(path, mark)) for mark in ZARR_MARKS)


def _expand(entry: str) -> list[str]:
    path = os.path.expanduser(entry)
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        paths: Iterable[str] = [path]
    elif "://" in entry:
        raise RainaheadError(
            f"{entry} is an address. Download it first; `rainahead fetch` knows some archives."
        )
    elif glob.has_magic(path):
        paths = (match for match in glob.iglob(path, recursive=True) if may_hold_data(last_name(match)))
    else:
        raise RainaheadError(f"{entry} does not exist. Check the path.")
    with errors_naming(entry):
        found = list(_descend(paths, set()))
    if not found:
        raise RainaheadError(f"No data file is found at {entry}. Check the path.")
    return found


def _descend(paths: Iterable[str], visited: set[str]) -> Iterator[str]:
    for path in paths:
        if (
            path.endswith(_DATA_SUFFIXES)
            or not os.path.isdir(path)
            or path.endswith(".zarr")
            or is_zarr(path)
        ):
            yield path
        elif (real := os.path.realpath(path)) not in visited:
            visited.add(real)
            folder = os.path.join(path, "")
            yield from _descend([folder + name for name in os.listdir(path) if may_hold_data(name)], visited)
