"""The output folder: forecasts, CAP files and the Atom feed. Each can be written again after a crash."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.alerts.evidence import Evidence
from rainahead.alerts.target import Target
from rainahead.api.write import check_output, write
from rainahead.data.forecast import Forecast
from rainahead.formats.forecasts import holds_forecast
from rainahead.formats.writers.contents import issue_time_of
from rainahead.live.messages import Message, Wording, as_atom, as_cap
from rainahead.live.state import FILE_NAME, State, instant, seconds
from rainahead.runtime.outputs import whole_output

FEED_NAME = "feed.atom"
MESSAGES_IN_FEED = 100
_ROOM_BYTES = 256 << 10
_TEXT_PER_BYTE = 16


def own_paths(output: Path) -> tuple[str, ...]:
    """How the paths of our outputs start, so that none is taken for data."""
    return tuple(
        f"{output}{os.sep}{start}"
        for start in (
            FILE_NAME,
            "forecast_",
            f"alerts{os.sep}",
            f"places{os.sep}",
            f"replay{os.sep}",
            "replay-",
        )
    )


class Folder:
    def __init__(self, state: State, wording: Wording, *, durable: bool) -> None:
        self.state, self.wording, self.durable = state, wording, durable
        self.path = state.path.parent
        self.alerts, self.places = self.path / "alerts", self.path / "places"
        for folder in (self.path, self.alerts, self.places):
            for leftover in folder.glob(".partial-*"):
                shutil.rmtree(leftover, ignore_errors=True)

    def forecast_path(self, feed: str, issued: pd.Timestamp) -> Path:
        return self.path / f"forecast_{feed}_{issued:%Y%m%dT%H%M%S}Z.nc"

    def places_path(self, feed: str, issued: pd.Timestamp, suffix: str) -> Path:
        return self.places / f"{feed}_{issued:%Y%m%dT%H%M%S}Z.{suffix}"

    def check_room(self, size: int = 0) -> None:
        """HDF5 does not recover well from a disk that fills under it."""
        self.state.keep_reserve(size + _ROOM_BYTES)

    def store(self, feed: str, forecast: Forecast, found: Sequence[tuple[Target, Evidence]]) -> None:
        self.check_room(forecast.nbytes)
        path = self.forecast_path(feed, issue_time_of(forecast))
        if holds_forecast(path) is None:  # what a power cut left under our own name
            path.unlink(missing_ok=True)
        check_output(path)
        with whole_output(path) as temporary:
            write(forecast, temporary)
            if found:
                _grounds(found).to_netcdf(temporary, mode="a", group="alerts", engine="netcdf4")
        self._make_durable(path)

    def store_places(self, feed: str, forecast: Forecast, suffixes: Sequence[str]) -> None:
        self.check_room(_TEXT_PER_BYTE * forecast.nbytes)
        for suffix in suffixes:
            path = self.places_path(feed, issue_time_of(forecast), suffix)
            path.unlink(missing_ok=True)  # what a power cut may have left under our own name
            write(forecast, path)
            self._make_durable(path)

    def messages(self, most: int = MESSAGES_IN_FEED) -> list[Message]:
        """Newest first."""
        rows = self.state.rows("SELECT body FROM messages ORDER BY number DESC LIMIT ?", most)
        return [Message.model_validate_json(body) for (body,) in rows]

    def atom(self, now: pd.Timestamp) -> bytes:
        messages = self.messages()
        updated = messages[0].sent if messages else str(self.wording.stamp(now))
        return as_atom(messages, sender=self.wording.settings.sender, updated=updated)

    def publish(self, now: pd.Timestamp) -> None:
        rows = self.state.rows("SELECT number, body FROM messages WHERE is_published = 0 ORDER BY number")
        for _, body in rows:
            message = Message.model_validate_json(body)
            self._write(f"{message.identifier}.xml", as_cap(message))
        if rows or not (self.alerts / FEED_NAME).exists():
            self._write(FEED_NAME, self.atom(now))
        if rows:
            self.state.commit(
                ("UPDATE messages SET is_published = 1 WHERE is_published = 0 AND number <= ?", rows[-1][0])
            )

    def remove_before(self, limit: pd.Timestamp, now: pd.Timestamp) -> None:
        """Only what this watcher wrote goes, and never a feed's newest forecast or an undelivered alert."""
        forecasts = self.state.rows(
            """SELECT feed, issued FROM forecasts AS own WHERE file IN ('written', 'owed') AND issued < ?
            AND issued < (SELECT max(issued) FROM forecasts WHERE feed = own.feed)""",
            seconds(limit),
        )
        messages = self.state.rows(
            """SELECT identifier FROM messages WHERE sent < ? AND is_published
            AND number NOT IN (SELECT message FROM deliveries WHERE outcome = 'waiting')""",
            seconds(limit),
        )
        paths = [self.forecast_path(feed, instant(issued)) for feed, issued in forecasts]
        paths += [
            self.places_path(feed, instant(issued), suffix)
            for feed, issued in forecasts
            for suffix in ("csv", "json", "nc")
        ]
        paths += [self.alerts / f"{identifier}.xml" for (identifier,) in messages]
        paths += [
            path
            for path in self.path.glob("downloads/*/MRMS_*.grib2.gz")
            if path.stat().st_mtime < seconds(limit)
        ]
        for path in paths:
            path.unlink(missing_ok=True)
        self.state.commit(
            *(
                ("UPDATE forecasts SET file = 'removed' WHERE feed = ? AND issued = ?", *row)
                for row in forecasts
            ),
            *(("DELETE FROM messages WHERE identifier = ?", *row) for row in messages),
        )
        if messages:
            self._write(FEED_NAME, self.atom(now))

    def _write(self, name: str, content: bytes) -> None:
        def attempt() -> None:
            with whole_output(self.alerts / name) as temporary:
                temporary.write_bytes(content)
            self._make_durable(self.alerts / name)

        self.state.with_reserve(attempt)

    def _make_durable(self, path: Path) -> None:
        """The state may call a file written only when a power cut would leave it so."""
        if self.durable:
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _grounds(found: Sequence[tuple[Target, Evidence]]) -> xr.Dataset:
    """What each rule's chance came from. The maps cannot tell it, as it is counted in whole members."""
    drawn = [own.members for _, own in found]
    count = max((len(own) for own in drawn if own is not None), default=1)
    members = np.stack([np.full(count, np.nan, np.float32) if own is None else own for own in drawn])
    rows = [
        {
            "condition": target.rule.describe(),
            "threshold": target.rule.threshold,
            "unit": target.rule.unit,
            "fires_at": target.rule.probability,
            "probability": own.probability,
            "seen": own.seen,
            "fallen_mm": np.nan if own.fallen_mm is None else own.fallen_mm,
        }
        for target, own in found
    ]
    columns = {name: ("alert", [row[name] for row in rows]) for name in rows[0]}
    names = [target.rule.name for target, _ in found]
    return xr.Dataset({**columns, "members": (("alert", "realization"), members)}, {"alert": names})
