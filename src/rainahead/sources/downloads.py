"""Many files into one folder: the size first, then only what is not there yet."""

import gzip
import logging
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import whole_output
from rainahead.runtime.progress import progress
from rainahead.sources.web import Web

log = logging.getLogger(__name__)
# Far longer than a running download goes without writing.
_ABANDONED_AFTER_S = 3600


@dataclass(frozen=True)
class RemoteFile:
    """A file that a server has."""

    url: str
    name: str
    size: int
    """In bytes, or 0 if the server does not say."""


def download_all(
    web: Web,
    files: Sequence[RemoteFile],
    folder: Path,
    *,
    is_whole: Callable[[Path], bool],
    threads: int,
    dry_run: bool,
) -> list[Path]:
    """The path of every file, once it is there. A file of the right size is not fetched again."""
    wanted = [file for file in files if not _is_there(file, folder)]
    size = sum(file.size for file in wanted)
    log.info(
        "%s: %d of %d files to download, %s%s.",
        *(web.service, len(wanted), len(files)),
        *("" if all(file.size for file in wanted) else "more than ", decimal(size)),
    )
    if dry_run:
        return []
    make_room(folder, size)

    def download(file: RemoteFile) -> None:
        with whole_output(folder / file.name) as temporary:
            web.download(file.url, temporary, size=file.size, is_whole=is_whole)

    with progress(web.service) as report, ThreadPoolExecutor(threads) as pool:
        try:
            jobs = as_completed([pool.submit(download, file) for file in wanted])
            for done, job in enumerate(jobs, start=1):
                job.result()
                report(done / len(wanted), f"{done} of {len(wanted)} files")
        except BaseException:
            web.stopped.set()
            pool.shutdown(cancel_futures=True)
            raise
    return [folder / file.name for file in files]


def make_room(folder: Path, size: int) -> None:
    """Clear what a killed run left, and refuse a download that cannot fit."""
    for leftover in folder.glob(".partial-*"):
        try:
            touched = max(path.stat().st_mtime for path in (leftover, *leftover.rglob("*")))
        except OSError:  # its run is alive, and has just finished with it
            continue
        if time.time() - touched > _ABANDONED_AFTER_S:
            shutil.rmtree(leftover, ignore_errors=True)
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if size > (free := shutil.disk_usage(existing).free):
        raise RainaheadError(
            f"This needs {decimal(size)}, and {folder} has {decimal(free)} free. "
            "Ask for less, or choose another disk."
        )


def is_whole_gzip(path: Path) -> bool:
    try:
        with gzip.open(path) as file:
            while file.read(2**20):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return True


def is_whole_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, zlib.error):
        return False


def _is_there(file: RemoteFile, folder: Path) -> bool:
    path = folder / file.name
    return path.is_file() and 0 < file.size == path.stat().st_size
