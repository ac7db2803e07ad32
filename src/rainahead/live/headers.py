"""The headers of a source's grid files. The common reader finds them, and each is read once."""

import logging
from dataclasses import dataclass

import pandas as pd

from rainahead.data.observations import gist_of
from rainahead.formats.gathering import Gatherer
from rainahead.formats.grid.layer import Layer
from rainahead.formats.grid.timing import stamps_of
from rainahead.formats.input_file import InputFile
from rainahead.formats.options import ReadOptions
from rainahead.formats.period import Period
from rainahead.formats.probing import Found
from rainahead.live.arrivals import Arrivals, Version, version_of
from rainahead.runtime.errors import RainaheadError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Header:
    file: InputFile
    version: Version
    found: Found
    first: pd.Timestamp
    last: pd.Timestamp

    @property
    def layers(self) -> list[Layer]:
        return self.found.layers


class Headers(Gatherer):
    """A file that cannot be read is left out, with one warning, until it can."""

    def __init__(self, options: ReadOptions, arrivals: Arrivals) -> None:
        super().__init__(options, Period())
        self.arrivals = arrivals
        self._whole_files = Gatherer(options, Period())
        self._known: dict[str, Header] = {}
        """In the order of their arrival."""
        self._replaced: list[Header] = []
        """A provider may write each frame over the last. Such frames live on in memory."""
        self._visited: dict[str, Version] = {}
        self._told: set[str] = set()

    def look(self, paths: list[str], period: Period) -> None:
        self.period, self._visited = period, {}
        self.gather(paths)
        self.arrivals.mark(self._visited)
        if (start := period.start) is not None:
            self._known = {
                path: own for path, own in self._known.items() if path in self._visited or own.last >= start
            }
            self._replaced = [header for header in self._replaced if header.last >= start]

    def since(self, start: pd.Timestamp) -> list[Header]:
        """Of two with one stamp, the one to believe comes first."""
        return [own for own in (*self._known.values(), *self._replaced) if own.layers and own.last >= start]

    def refuse(self, header: Header, error: RainaheadError) -> None:
        """It is read anew when it is due."""
        self._known.pop(header.file.name, None)
        self.arrivals.refuse(header.file.name, error)

    def close(self) -> None:
        for header in self._known.values():
            header.file.close()

    def probe(self, file: InputFile) -> Found:
        path = file.name
        if not (version := version_of(path)):
            return Found()
        self._visited[path] = version
        if (known := self._known.get(path)) and known.version == version:
            return known.found
        if not (self.arrivals.is_due(path, version) and self.arrivals.is_whole(path, version)):
            return Found(passed_over=[path])
        if known:
            known.file.close()
        try:
            found = self._whole_files.probe(file)
            if found.others and not found.layers:
                raise RainaheadError(f"{path} holds no grid, unlike the files beside it.")
        except RainaheadError as error:
            self.arrivals.refuse(path, error)
            return Found(passed_over=[path])
        finally:
            file.close()
        if version_of(path) != version:  # still being written
            return Found()
        self._remember(file, version, found)
        return found

    def _remember(self, file: InputFile, version: Version, found: Found) -> None:
        times = pd.DatetimeIndex(stamps_of(found.layers) if found.layers else [])
        first, last = (times[0], times[-1]) if len(times) else (pd.Timestamp.min, pd.Timestamp.min)
        if (earlier := self._known.pop(file.name, None)) and earlier.first < first:
            self._replaced.insert(0, earlier)
        self._known[file.name] = Header(file, version, found, first, last)
        if (refusal := self.arrivals.refused.get(file.name)) and refusal.version != version:
            del self.arrivals.refused[file.name]
        for reason in found.passed_over:  # a radar may send its velocities with every sweep
            if gist_of(reason) not in self._told:
                self._told.add(gist_of(reason))
                log.warning("Passed over %s", reason)
