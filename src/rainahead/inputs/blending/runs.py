"""Which of a weather model's runs could be had at an issue time."""

import glob
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations
from rainahead.formats.listing import list_files
from rainahead.formats.reading import Source, paths_and_objects
from rainahead.formats.runs import Headers, Run, read_runs
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR, Duration, format_duration, format_instant, parse_duration

Members = list[Observations]
"""Those of one run, the longest first."""
USUAL_DELAY = HOUR
_LONGEST_RUN = pd.Timedelta(days=16)


class Runs:
    """A run counts as out `delay` after its start."""

    def __init__(self, source: Source, delay: Duration | None = None) -> None:
        self.source = source
        self.delay = USUAL_DELAY if delay is None else parse_delay(delay)
        self.regridded: dict[Hashable, np.ndarray] = {}
        """The fields that the last forecast used, most of which the next will use too."""
        self._runs: list[Run] = []
        self._headers: Headers = {}
        self._failure: RainaheadError | None = None

    @classmethod
    def read(cls, source: Source | None, delay: Duration | None) -> Self | None:
        """None if no weather model is given."""
        if source is None and delay is not None:
            raise RainaheadError("--nwp-delay describes the runs of --nwp. Give those too.")
        if source is None:
            return None
        runs = cls(source, delay)
        runs.look()
        if runs._failure:
            raise RainaheadError(f"--nwp: {runs._failure.args[0]}")
        return runs

    def look(self) -> None:
        """Find the runs that are there now. A folder that is empty so far holds none, and is no mistake."""
        self._runs, self._failure = [], None
        paths, objects = paths_and_objects(self.source)
        if objects or not all(map(_is_empty, paths)):
            try:
                self._runs = read_runs(self.source, headers=self._headers)
            except RainaheadError as error:
                self._failure = error

    def out_at(self, issue_time: np.datetime64, span: pd.Timedelta) -> list[Members]:
        """Oldest first: the newest run that reaches beyond the issue time, and those of the `span` before."""
        found: list[Members] = []
        failure = self._failure
        for run in reversed(self._runs):
            age = issue_time - run.reference_time
            if not self.delay <= age <= _LONGEST_RUN:
                continue
            try:
                members = [member for member in run.members if "step" in member.attrs]
            except RainaheadError as error:  # such as one of which only the start has arrived
                failure = failure or error
                continue
            members.sort(key=lambda member: member["time"].values[-1], reverse=True)
            if members and (found or members[0]["time"].values[-1] > issue_time):
                found.insert(0, members)
            if found and age >= span:
                break
        if failure and not found:
            raise RainaheadError(failure.args[0])
        return found

    def why_none(self, issue_time: np.datetime64) -> str:
        if not self._runs:
            return "There is no run of the weather model."
        if not (out := [run for run in self._runs if run.reference_time + self.delay <= issue_time]):
            first, delay = format_instant(self._runs[0].reference_time), format_duration(self.delay)
            return (
                f"The weather model's first run, of {first}, counts as out only {delay} later (--nwp-delay)."
            )
        return f"The weather model's newest run, of {format_instant(out[-1].reference_time)}, has run out."


def parse_delay(delay: Duration) -> pd.Timedelta:
    """Unlike other durations, it may be 0."""
    is_zero = not delay or re.fullmatch(r"0+ ?[a-z]*", str(delay).lower())
    return pd.Timedelta(0) if is_zero else parse_duration(delay, name="nwp_delay")


def _is_empty(path: str) -> bool:
    place = Path(path).expanduser()
    folder = next(own for own in (place, *place.parents) if not glob.has_magic(str(own)))
    try:
        return folder.is_dir() and not list_files([path])
    except RainaheadError:
        return True
