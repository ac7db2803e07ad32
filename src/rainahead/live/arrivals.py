"""Which files a source has, whether they are whole, and when to look again."""
# ruff: noqa: PTH120

import glob
import logging
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rainahead.formats.listing import list_files
from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)
Version = tuple[int, int]
"""When a file last changed, in ns, and its size."""

# Cut short, these fail to open. Other formats may give zeros, so they must first lie still.
_SELF_CHECKING = (b"\x89HDF", b"\x1f\x8b", b"BZh", b"PK")
STILL_FOR_S = 1.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 600.0
_MOST_MARKS = 8


def version_of(path: str) -> Version | None:
    """A Zarr store changes with any of its arrays."""
    with suppress(OSError):
        parts = (path, *map(str, Path(path).iterdir())) if path.endswith(".zarr") else (path,)
        status = max(map(os.stat, parts), key=lambda own: own.st_mtime_ns)
        return status.st_mtime_ns, status.st_size
    return None


def seconds_still(version: Version) -> float:
    """A file from a machine whose clock is ahead must not wait for ours to catch up."""
    return abs(time.time() - version[0] / 1e9)


def _looks_whole(path: str, version: Version) -> bool:
    if seconds_still(version) >= STILL_FOR_S:
        return True
    with suppress(OSError), Path(path).open("rb") as file:
        was_moved_in = os.fstat(file.fileno()).st_ctime_ns > version[0]
        return was_moved_in or file.read(4).startswith(_SELF_CHECKING)
    return False


@dataclass(frozen=True)
class Refusal:
    version: Version | None
    reason: str
    pause_s: float
    until: float


class Arrivals:
    def __init__(self, patterns: Sequence[str], *, own: tuple[str, ...]) -> None:
        """Paths that start like one of `own` are the watcher's outputs."""
        self.patterns, self.own = patterns, own
        self.problem: str | None = None
        self.is_waiting = False
        self.refused: dict[str, Refusal] = {}
        self._roots = [_root_of(pattern) for pattern in patterns]
        self._marks: dict[str, Version | None] = dict.fromkeys(self._roots)

    def paths(self) -> list[str]:
        self._marks = {path: version_of(path) for path in self._marks}
        paths, self.problem, self.is_waiting = [], None, False
        for pattern in self.patterns:
            try:
                paths += [path for path in list_files([pattern]) if not path.startswith(self.own)]
            except RainaheadError as error:
                self.problem = str(error)
        self.refused = {path: self.refused[path] for path in self.refused.keys() & paths}
        return paths

    def mark(self, versions: dict[str, Version]) -> None:
        """Between listings, a look at the newest of these files and at their folders tells of news."""
        newest = sorted(versions, key=versions.__getitem__)[-_MOST_MARKS:]
        folders: Iterable[str] = (*self._roots, *map(os.path.dirname, newest))
        self._marks = {path: self._marks.get(path) for path in folders} | {
            path: versions[path] for path in newest
        }

    def has_changed(self) -> bool:
        return any(version_of(path) != version for path, version in self._marks.items())

    def is_due(self, path: str, version: Version) -> bool:
        """A file that failed is tried again when it changes, and now and then in case the fault was ours."""
        refusal = self.refused.get(path)
        return refusal is None or refusal.version != version or time.monotonic() >= refusal.until

    def is_whole(self, path: str, version: Version) -> bool:
        is_whole = _looks_whole(path, version)
        self.is_waiting |= not is_whole
        return is_whole

    def refuse(self, path: str, error: Exception) -> None:
        earlier, version = self.refused.get(path), version_of(path)
        if earlier is None:
            log.warning("Going on without %s until it can be read. %s", Path(path).name, error)
        pause = (
            min(2 * earlier.pause_s, _LONGEST_PAUSE_S)
            if earlier and earlier.version == version
            else _FIRST_PAUSE_S
        )
        self.refused[path] = Refusal(version, str(error), pause, time.monotonic() + pause)


def _root_of(pattern: str) -> str:
    while glob.has_magic(pattern) and not Path(pattern).exists():
        pattern = os.path.dirname(pattern)
    return pattern
