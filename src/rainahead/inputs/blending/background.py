"""Each case's `Background`, from the record up to its issue time and the runs that were out by then."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from rainahead.data.background import RECENT_FROM, Background
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.windows import Windows
from rainahead.inputs.blending.model_rain import REFERENCE_TIME
from rainahead.models.interface import Model
from rainahead.runtime.times import HOUR, format_duration, format_instant

USUAL_DELAY = HOUR
_DAY = 24 * HOUR
# A continent has no one climate, and a day of it takes minutes to read.
_MOST_CELLS_FOR_A_DAY, _SPAN_OF_MORE = 4_000_000, 3 * HOUR


@dataclass(frozen=True)
class Blending:
    """The runs of a weather model, oldest first, and how long after its start each can be had.

    With `runs` of None, none was asked for.
    """

    runs: Sequence[xr.Dataset] | None = None
    delay: pd.Timedelta = USUAL_DELAY

    def span(self, model: Model, record: Observations, lead: pd.Timedelta) -> pd.Timedelta:
        """How much of the record's past is looked at; 0 if the model gets no background."""
        has_runs = self.runs is not None and model.blends
        if kind_of(record) != "grid" or not (has_runs or (model.needs.fades and lead > RECENT_FROM)):
            return pd.Timedelta(0)
        if math.prod(record["rain"].shape[1:]) <= _MOST_CELLS_FOR_A_DAY:
            return _DAY
        return _SPAN_OF_MORE * has_runs

    def frames(self, model: Model, record: Observations, lead: pd.Timedelta) -> int:
        return math.ceil(self.span(model, record, lead) / step_of(record))

    def added_to(self, windows: Windows, model: Model, record: Observations, lead: pd.Timedelta) -> Windows:
        if not (span := self.span(model, record, lead)):
            return windows
        return replace(
            windows, backgrounds=tuple(self._at(record, time, span, lead) for time in windows.issue_times)
        )

    def usable_at(self, issue_time: np.datetime64) -> list[xr.Dataset]:
        """The runs that were out by then; none if even the newest has nothing to say of what follows."""
        out = [run for run in self.runs or () if run[REFERENCE_TIME].values + self.delay <= issue_time]
        while out and out[-1]["time"].values[-1] <= issue_time:  # its later steps may yet arrive
            out.pop()
        return out

    def _at(
        self, record: Observations, issue_time: np.datetime64, span: pd.Timedelta, lead: pd.Timedelta
    ) -> Background:
        from rainahead.inputs.blending.guidance import learn_guidance
        from rainahead.inputs.blending.recent import RecentRain

        recent = RecentRain.of(record, issue_time, span)
        if not (runs := self.usable_at(issue_time)):
            return Background(
                recent.frequency(), notes=() if self.runs is None else (self._none(issue_time),)
            )
        guidance, found = learn_guidance(
            runs, record.drop_dims("time"), recent, issue_time=issue_time, lead=lead
        )
        notes = [found]
        if (end := runs[-1]["time"].values[-1]) < issue_time + lead:
            notes.append(
                f"The run ends at {format_instant(end)}. From then on the weather model has no part."
            )
        return Background(recent.frequency(), guidance, tuple(notes))

    def _none(self, issue_time: np.datetime64) -> str:
        return (
            f"This is the nowcast alone: at {format_instant(issue_time)} no run of the weather model was out "
            f"that reaches further. A run counts as out {format_duration(self.delay)} after its start."
        )
