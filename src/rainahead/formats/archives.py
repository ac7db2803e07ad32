"""ZIP, tar, gzip, bzip2 and xz, unpacked within limits and never outside the given folder."""

import bz2
import gzip
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rainahead.formats import limits
from rainahead.runtime.errors import RainaheadError

# Spreadsheets are ZIP files too.
_DOCUMENT_MARKS = {"[Content_Types].xml", "mimetype"}
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    "gzip": (b"\x1f\x8b", gzip.open),
    "bzip2": (b"BZh", bz2.open),
    "xz": (b"\xfd7zXZ\0", lzma.open),
}
_BLOCK_BYTES = 1 << 20


def archive_kind(path: Path, head: bytes) -> str | None:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with zipfile.ZipFile(path) as archive:
            return None if _DOCUMENT_MARKS & set(archive.namelist()) else "zip"
    if head[257:262] == b"ustar":
        return "tar"
    return next((kind for kind, (start, _) in _COMPRESSIONS.items() if head.startswith(start)), None)


def unpack(path: Path, kind: str, folder: Path) -> dict[str, Path]:
    """Each member's name and where it now lies. It keeps its last name only, in a folder of its own."""
    members = {"zip": _zip_members, "tar": _tar_members}.get(kind, _compressed_member)
    limit = limits.ARCHIVE_BYTES if kind in ("zip", "tar") else limits.COMPRESSED_FILE_BYTES
    unpacked: dict[str, Path] = {}
    size = 0
    for number, (name, stream) in enumerate(members(path, kind)):
        safe = re.sub(r'[\x00-\x1f\\:*?"<>|]', "_", PurePosixPath(name).name)[-120:].strip(". ")
        target = folder / str(number) / (safe or "member")
        target.parent.mkdir()
        with stream, target.open("wb") as copy:
            while block := stream.read(_BLOCK_BYTES):
                size += len(block)
                _check_size(size, limit)
                copy.write(block)
        unpacked[name if name not in unpacked else f"{number}/{name}"] = target
    return unpacked


def _zip_members(path: Path, kind: str) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if any(member.flag_bits & 1 for member in members):
            raise RainaheadError("the archive has a password. Unpack it first.")
        _check_listing({member.filename for member in members}, [member.file_size for member in members])
        for member in members:
            yield member.filename, archive.open(member)


def _tar_members(path: Path, kind: str) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(path, "r:") as archive:
        members = [member for member in archive if member.isfile()]
        # The library takes a file that stops between two members, or inside a header, for complete.
        if path.stat().st_size < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("the archive has no end mark")
        _check_listing({member.name for member in members}, [member.size for member in members])
        for member in members:
            if stream := archive.extractfile(member):
                yield member.name, stream


def _compressed_member(path: Path, kind: str) -> Iterator[tuple[str, IO[bytes]]]:
    name = re.sub(r"(?i)\.(gz|gzip|bz2|xz)$", "", path.name)
    yield name, _COMPRESSIONS[kind][1](path)


def _check_listing(names: set[str], sizes: list[int]) -> None:
    if len(sizes) > limits.ARCHIVE_MEMBERS:
        raise RainaheadError(
            f"its {len(sizes):,} members are beyond the limit of {limits.ARCHIVE_MEMBERS:,}. Unpack it first."
        )
    if any(name.endswith(("zarr.json", ".zgroup")) for name in names):
        raise RainaheadError("it holds a Zarr store. Unpack it first.")
    _check_size(sum(sizes), limits.ARCHIVE_BYTES)
    if sum(sizes) > shutil.disk_usage(tempfile.gettempdir()).free:
        raise RainaheadError(
            f"it unpacks to {sum(sizes) / 1e9:.1f} GB, more than is free in {tempfile.gettempdir()}. "
            "Set TMPDIR to a larger disk."
        )


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RainaheadError(f"it unpacks to more than the limit of {limit / 1e9:g} GB. Unpack it first.")
