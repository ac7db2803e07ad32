"""A hidden file for each CDS job that is under way, by which a later run resumes or deletes the job."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from rainahead.runtime.errors import RainaheadError, import_extra
from rainahead.runtime.outputs import whole_output
from rainahead.sources.era5 import Era5Folder


class InUseError(RainaheadError):
    """The job belongs to a run that is still alive."""


class JobFile(BaseModel):
    """What was asked for, and the job's id once the CDS has given one."""

    first: date
    last: date
    request: dict[str, Any]
    job_id: str | None = Field(default=None, pattern=r"^[\w-]+$")

    @property
    def days(self) -> pd.DatetimeIndex:
        return pd.date_range(self.first, self.last)

    @property
    def what(self) -> str:
        return f"{self.first} to {self.last}"

    def write(self, path: Path) -> None:
        with whole_output(path) as partial:
            partial.write_text(self.model_dump_json(), "utf-8")


def job_path(held: Era5Folder, days: pd.DatetimeIndex) -> Path:
    return held.path / f".{held.file_for(days, '.job').name}"


def job_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob(".era5_*.job"))


def read_job_file(path: Path) -> JobFile | None:
    """None if it is gone or damaged."""
    try:
        return JobFile.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from this job. The system lifts the lock when a run dies."""
    filelock = import_extra("filelock", extra="fetch", purpose="Downloading from the CDS")
    lock = filelock.FileLock(path.with_suffix(".lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InUseError(f"Another run is fetching these days into {path.parent}. Let it finish.") from None
    except OSError as error:
        raise RainaheadError(f"Cannot write into {path.parent}: {error.strerror or error}.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.with_suffix(".lock").unlink()
