"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rainahead.runtime.errors import RainaheadError

PathLike = str | os.PathLike[str]


@contextmanager
def whole_output(target: PathLike, *, replaces_folder_with: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `target` if all goes well.

    A folder that is already there is replaced only when it is empty or holds a file named in
    `replaces_folder_with`, which marks it as an earlier output of the same kind.
    """
    target = Path(target).expanduser().resolve()
    is_earlier_output = any((target / mark).exists() for mark in replaces_folder_with)
    if target.is_dir() and any(target.iterdir()) and not is_earlier_output:
        raise RainaheadError(f"{target} is a folder that holds other files. Choose another output.")
    with _staging(target.parent, target) as staging:
        yield staging / target.name
        earlier = target.rename(staging / f"{target.name}.replaced") if target.is_dir() else None
        try:
            (staging / target.name).replace(target)
        except BaseException:
            if earlier:
                earlier.rename(target)
            raise


@contextmanager
def whole_files(folder: PathLike) -> Iterator[Path]:
    """Yield a temporary folder whose files move into `folder` if all goes well. Others there stay."""
    folder = Path(folder).expanduser().resolve()
    with _staging(folder if folder.is_dir() else folder.parent, folder) as staging:
        yield staging
        folder.mkdir(exist_ok=True)
        for file in sorted(staging.iterdir()):
            file.replace(folder / file.name)


def holds_data(path: Path) -> bool:
    """Whether anything would be lost by replacing this file or folder."""
    return path.exists() and bool(any(path.iterdir()) if path.is_dir() else path.stat().st_size)


def check_folder(folder: PathLike) -> None:
    """Refuse, before the work, a folder that `whole_files` could not write into."""
    folder = Path(folder).expanduser().resolve()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110 (never raises)
    if not nearest.is_dir():
        raise RainaheadError(f"{nearest} is a file, where a folder is needed. Choose another output.")
    if not os.access(nearest, os.W_OK):
        raise RainaheadError(f"Cannot write into {nearest}: no permission. Choose another output.")


@contextmanager
def _staging(parent: Path, target: Path) -> Iterator[Path]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise RainaheadError(f"Cannot write {target}: {error.strerror or error}.") from error
