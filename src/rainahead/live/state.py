"""All that must outlast a crash, in SQLite. Times are seconds since 1970, UTC."""

import json
import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from rainahead.runtime.errors import RainaheadError

FORMAT_VERSION = 2
FILE_NAME = "state.sqlite"
RESERVE_BYTES = 1 << 20
_SCHEMA = f"""
BEGIN;
-- What each rule and source remembers, as JSON.
CREATE TABLE memory (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- A row says that the rules have seen this stamp. `file` is owed, written, removed or impossible.
CREATE TABLE forecasts (feed TEXT, issued INTEGER, file TEXT NOT NULL, PRIMARY KEY (feed, issued));
CREATE INDEX owed_forecasts ON forecasts (file, issued);
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, identifier TEXT UNIQUE NOT NULL, sent INTEGER NOT NULL,
    body TEXT NOT NULL, is_published INTEGER NOT NULL DEFAULT 0);
CREATE INDEX unpublished_messages ON messages (is_published);
-- `channel` is a digest of its target. `outcome` is waiting, delivered or given up.
CREATE TABLE deliveries (
    message INTEGER REFERENCES messages ON DELETE CASCADE, channel TEXT,
    outcome TEXT NOT NULL DEFAULT 'waiting', tries INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message, channel));
CREATE INDEX waiting_deliveries ON deliveries (outcome);
CREATE TABLE scores (
    feed TEXT, valid INTEGER, lead INTEGER, threshold REAL, cells REAL, events REAL, warnings REAL, hits REAL,
    squared_error REAL, brier REAL, persistence_warnings REAL, persistence_hits REAL,
    PRIMARY KEY (feed, valid, lead));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def seconds(time: datetime) -> int:
    return pd.Timestamp(time).value // 10**9


def instant(seconds: int) -> pd.Timestamp:
    return pd.Timestamp(seconds, unit="s").as_unit("ns")


class State:
    """One connection for all threads. It locks the file, so that a second watcher cannot double alerts."""

    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self.path, self._reserve = folder / FILE_NAME, folder / ".reserve"
        self._lock = threading.RLock()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self.path, timeout=1, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise RainaheadError(f"Cannot keep the state in {folder}: {error}.") from error
        try:
            self._prepare(durable)
        except BaseException:
            self.close()
            raise

    def upgrade(self, keys: Mapping[str, str]) -> None:
        """Format 1 knew a channel by its label. `keys` has the key of each label in the watch file."""
        if self.value("PRAGMA user_version") == 1:
            self.commit(
                ("ALTER TABLE deliveries ADD COLUMN tries INTEGER NOT NULL DEFAULT 0",),
                *(
                    ("UPDATE OR IGNORE deliveries SET channel = ? WHERE channel = ?", key, label)
                    for label, key in keys.items()
                ),
                ("PRAGMA user_version = 2",),
            )

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._guarded():
            return self._connection.execute(query, values).fetchall()

    def value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    def commit(self, *statements: tuple[Any, ...]) -> None:
        """All or none of these, each a query and its values."""
        self.with_reserve(lambda: self._commit(statements))

    def with_reserve(self, write: Callable[[], None]) -> None:
        """On a full disk, the reserve makes room for a second try."""
        try:
            write()
        except RainaheadError:
            if not self.release_reserve():
                raise
            write()

    def cursor(self, feed: str) -> pd.Timestamp | None:
        """The newest stamp that the rules have seen."""
        issued = self.value("SELECT max(issued) FROM forecasts WHERE feed = ?", feed)
        return None if issued is None else instant(issued)

    def recall(self, key: str) -> Any:
        return json.loads(self.value("SELECT value FROM memory WHERE key = ?", key) or "null")

    def keys(self, start: str) -> list[str]:
        return [key for (key,) in self.rows("SELECT key FROM memory WHERE instr(key, ?) = 1", start)]

    @staticmethod
    def forgetting(key: str) -> tuple[str, str]:
        return "DELETE FROM memory WHERE key = ?", key

    @staticmethod
    def remembering(key: str, value: Any) -> tuple[str, str, str]:
        return "INSERT OR REPLACE INTO memory VALUES (?, ?)", key, json.dumps(value)

    def keep_reserve(self, beside: int) -> None:
        """Make sure of room for so many bytes and the reserve: forecasts never take what alerts need."""
        is_kept = self._reserve.exists() and self._reserve.stat().st_size == RESERVE_BYTES
        if shutil.disk_usage(self.path.parent).free < beside + (0 if is_kept else RESERVE_BYTES):
            raise RainaheadError(
                f"The disk of {self.path.parent} is full. Alerts go on, and the forecasts will be written "
                "when there is room. Make some, or set a retention."
            )
        if not is_kept:
            try:
                # Random bytes take room on a disk that compresses, too.
                self._reserve.write_bytes(os.urandom(RESERVE_BYTES))
            except OSError as error:
                self.release_reserve()
                raise RainaheadError(f"Cannot write to {self.path.parent}: {error.strerror}.") from error

    def release_reserve(self) -> bool:
        with suppress(OSError):
            self._reserve.unlink()
            return True
        return False

    def _commit(self, statements: tuple[tuple[Any, ...], ...]) -> None:
        with self._guarded(), self._connection:
            self._connection.execute("BEGIN")
            for query, *values in statements:
                self._connection.execute(query, values)

    def _prepare(self, durable: bool) -> None:
        self.rows("PRAGMA locking_mode = EXCLUSIVE")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise RainaheadError(
                f"{self.path} has format version {version}, and this Rainahead reads up to {FORMAT_VERSION}. "
                "Upgrade Rainahead."
            )
        # A short log is soon written over in place, which needs no new room.
        settings = ("journal_mode = WAL", "wal_autocheckpoint = 100", "foreign_keys = ON")
        for setting in (*settings, f"synchronous = {'FULL' if durable else 'NORMAL'}"):
            self.rows(f"PRAGMA {setting}")
        with self._guarded():
            self._connection.executescript("BEGIN EXCLUSIVE; COMMIT;" if version else _SCHEMA)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith("SQLITE_BUSY"):
                problem = "another watch or serve is using it. Stop that one, or choose another output"
            elif name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                problem = "it is damaged. Move it away to start afresh; forecasts and alerts stay"
            else:
                problem = str(error)
            raise RainaheadError(f"Cannot use {self.path}: {problem}.") from error
