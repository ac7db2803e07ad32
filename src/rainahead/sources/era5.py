"""What the two ways to ERA5 share: the days still to get, and the names of their files."""

import hashlib
import logging
import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rainahead.runtime.errors import RainaheadError
from rainahead.sources.options import ERA5_CELL_DEG, Era5Options

log = logging.getLogger(__name__)
_NAME = re.compile(r"era5_(\d{8})_(\d{8})_([a-p]{8})\.(nc|zip)")


@dataclass(frozen=True)
class Era5Folder:
    """The files of one box and set of variables in a folder. Their names say which days they hold."""

    path: Path
    options: Era5Options

    @property
    def mark(self) -> str:
        digest = hashlib.sha256(repr((self.options.box, self.options.variables)).encode()).hexdigest()[:8]
        # Letters only, so that nothing takes it for a date.
        return "".join(chr(ord("a") + int(digit, 16)) for digit in digest)

    def file_for(self, days: pd.DatetimeIndex, suffix: str) -> Path:
        return self.path / f"era5_{days[0]:%Y%m%d}_{days[-1]:%Y%m%d}_{self.mark}{suffix}"

    def files(self, days: pd.DatetimeIndex) -> list[Path]:
        return [path for path, held in self._held().items() if held.isin(days).any()]

    def days(self) -> list[pd.Timestamp]:
        return [day for some in self._held().values() for day in some]

    def missing(self, days: pd.DatetimeIndex) -> pd.DatetimeIndex:
        held = self._held()
        if any(_NAME.fullmatch(path.name) and path not in held for path in self.path.glob("era5_*")):
            log.warning("%s also holds ERA5 of another box or other variables.", self.path)
        return days.difference(self.days())

    def unpacked_bytes(self, days: int) -> int:
        north, west, south, east = self.options.box
        cells = round((north - south) / ERA5_CELL_DEG + 1) * round((east - west) / ERA5_CELL_DEG + 1)
        return 4 * cells * 24 * days * len(self.options.variables)

    def _held(self) -> dict[Path, pd.DatetimeIndex]:
        named = {path: _NAME.fullmatch(path.name) for path in sorted(self.path.glob(f"era5_*_{self.mark}.*"))}
        return {path: pd.date_range(name[1], name[2]) for path, name in named.items() if name}


def days_within(options: Era5Options, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """The days asked for, as far as the archive has them."""
    start, end = options.start.floor("D"), options.end.floor("D")
    extent = f"ERA5 runs from {first:%Y-%m-%d} to {last:%Y-%m-%d}"
    if (days := pd.date_range(max(start, first), min(end, last))).empty:
        raise RainaheadError(f"{extent}, as it arrives about six days late. Choose a period within that.")
    if start < first or end > last:
        log.warning("%s. The other days are left out.", extent)
    return days
