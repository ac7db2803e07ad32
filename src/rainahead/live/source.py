"""One [[source]]: what has arrived so far, and how old it is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from rainahead.alerts.config import SourceTable, slug
from rainahead.data.observations import Kind, Observations, kind_of
from rainahead.formats.stamps import families
from rainahead.inputs.records import read_input
from rainahead.live.arrivals import Arrivals, version_of
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import format_instant

_TRIED_FOR_KIND = 12
NO_STAMPS = pd.DatetimeIndex([], dtype="datetime64[ns]")


class Reader(ABC):
    """Keeps up with the files of one kind of data."""

    kind: Kind
    step: pd.Timedelta | None = None
    stamps = NO_STAMPS
    changes = 0
    """Counts up whenever the data has changed."""

    def __init__(self, source: "Source") -> None:
        self.source, self.arrivals, self.options = source, source.arrivals, source.table.reading

    @abstractmethod
    def refresh(self, paths: list[str], *, now: pd.Timestamp, since: pd.Timestamp | None) -> None:
        """Take in what is new. Forecasts are wanted from `since`, or else from the newest stamp, on."""

    def horizon(
        self, newest: pd.Timestamp | None, since: pd.Timestamp | None, margin: pd.Timedelta
    ) -> pd.Timestamp:
        """Older data is not needed. A replay needs all."""
        if newest is None or self.source.is_archive:
            return pd.Timestamp.min
        return min(newest, since or newest) - self.source.span - margin

    def rest(self) -> None:  # noqa: B027
        """Let go of open files."""


class Source:
    def __init__(
        self,
        table: SourceTable,
        readers: Mapping[Kind, type[Reader]],
        *,
        own: tuple[str, ...],
        is_archive: bool,
    ) -> None:
        """Which of the `readers` serves shows only with the first file."""
        self._readers = readers
        self.table, self.name, self.is_archive = table, slug(table.name), is_archive
        self.arrivals = Arrivals(table.files, own=own)
        self.reader: Reader | None = None
        self.span = pd.Timedelta(0)
        """How much history an issue time needs."""
        self.stamps = NO_STAMPS
        self.problem: str | None = None
        self.is_ahead = False
        """Whether its data runs on into the future, so that none of it can be used."""
        self.hidden_after: pd.Timestamp | None = None
        """A replay's clock."""
        self.unseen_after: pd.Timestamp | None = None
        """Set while the newest frames are frozen, zeroed or blank."""

    @property
    def max_age(self) -> pd.Timedelta:
        return self.table.max_age_at(self.reader.step if self.reader else None)

    @property
    def newest(self) -> pd.Timestamp | None:
        stamps, hidden_after = self.stamps, self.hidden_after
        count = len(stamps) if hidden_after is None else int(stamps.searchsorted(hidden_after, "right"))
        return stamps[count - 1] if count else None

    @property
    def newest_seen(self) -> pd.Timestamp | None:
        return self.unseen_after or self.newest

    def refresh(self, now: pd.Timestamp, since: pd.Timestamp | None) -> None:
        paths = self.arrivals.paths()
        self.reader = self.reader or self._reader_for(paths)
        self.problem = None
        if self.reader:
            self.reader.refresh(paths, now=now, since=since)
            self.stamps = self._believable(self.reader.stamps, now)
            self.is_ahead = len(self.reader.stamps) > 0 and not len(self.stamps)
        else:
            self.arrivals.mark(
                {path: version for path in paths[-_TRIED_FOR_KIND:] if (version := version_of(path))}
            )
        if not self.problem and (self.newest is None or now - self.newest > self.max_age):
            refusals = sorted(self.arrivals.refused.values(), key=lambda refusal: refusal.version or (0, 0))
            self.problem = self.arrivals.problem or (refusals[-1].reason if refusals else None)

    def _believable(self, stamps: pd.DatetimeIndex, now: pd.Timestamp) -> pd.DatetimeIndex:
        """One wild stamp must not shut out all later ones, and local time must not make old data new."""
        kept, ahead = stamps[stamps - now <= self.max_age], stamps[stamps - now > self.max_age]
        if not len(ahead):
            return self._until_a_leap(kept, now)
        self.problem = (
            f"Its stamp {format_instant(ahead[0])} lies in the future. Check its clock and its timezone."
        )
        return (
            NO_STAMPS if len(kept) and ahead[0] - kept[-1] <= self.max_age else self._until_a_leap(kept, now)
        )

    def _until_a_leap(self, stamps: pd.DatetimeIndex, now: pd.Timestamp) -> pd.DatetimeIndex:
        """A stamp that skips steps to lie ahead of the clock waits, or the skipped ones would be late."""
        step = self.reader.step if self.reader else None
        for position in range(max(int(stamps.searchsorted(now, "right")), 1), len(stamps)):
            if step and stamps[position] - stamps[position - 1] > step:
                return stamps[:position]
        return stamps

    def _reader_for(self, paths: list[str]) -> Reader | None:
        stamped, unstamped = families(paths, self.table.reading.time_pattern)
        ordered = [*unstamped, *(path for family in stamped for _, path in family)]
        # Some families hold no rain, such as a radar's velocities.
        tried = dict.fromkeys([*(family[-1][1] for family in stamped), *ordered[-_TRIED_FOR_KIND:]][::-1])
        due = [path for path in reversed(tried) if self.arrivals.is_due(path, version_of(path) or (0, 0))]
        for path in reversed(due):
            if record := self._peek(path):
                self.arrivals.refused.clear()
                return self._readers[kind_of(record)](self)
        # Station files may make sense only together. If these do not either, the error says why.
        with suppress(RainaheadError):
            if due and kind_of(read_input(ordered[-_TRIED_FOR_KIND:], self.table.reading)) == "station":
                self.arrivals.refused.clear()
                return self._readers["station"](self)
        for path in due:
            try:
                read_input(path, self.table.reading)
            except RainaheadError as error:
                self.arrivals.refuse(path, error)
        return None

    def _peek(self, path: str) -> Observations | None:
        """For a file's kind only: where it does not tell its interval, any will do."""
        options = self.table.reading
        for interval in dict.fromkeys((options.interval, options.interval or pd.Timedelta(minutes=1))):
            with suppress(RainaheadError):
                return read_input(
                    path, options.model_copy(update={"interval": interval}) if interval else options
                )
        return None
