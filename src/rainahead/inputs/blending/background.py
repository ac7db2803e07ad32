"""Each case's `Background`, from the radar up to its issue time and the runs that were out by then."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rainahead.data.background import RECENT_FROM, Background
from rainahead.data.observations import Observations, kind_of, notes_of
from rainahead.data.windows import Windows
from rainahead.inputs.blending.recent import RadarPast
from rainahead.inputs.blending.runs import Runs
from rainahead.models.interface import Model
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR, format_instant

ALONE = "This is the nowcast alone."
_DAY = 24 * HOUR
# A continent has no one climate, and a day of it takes minutes to read.
_MOST_CELLS_FOR_A_DAY, _SPAN_OF_MORE = 4_000_000, 3 * HOUR


@dataclass(frozen=True)
class Blending:
    """What backgrounds are made from. Without `past` there are none."""

    runs: Runs | None = None
    past: RadarPast | None = None
    is_live: bool = False
    """A fault of the weather model's files then costs the blend, and not the forecast."""

    def check(self, models: list[Model], record: Observations) -> None:
        if self.runs and kind_of(record) != "grid":
            raise RainaheadError(
                "--nwp blends a nowcast of a grid, and the data holds stations. Leave it out."
            )
        if self.runs and not any(model.blends for model in models):
            raise RainaheadError(
                f"--nwp blends chances, which {models[0].name} does not give in that form. Use lagrangian."
            )

    def span(self, model: Model, record: Observations, lead: pd.Timedelta) -> pd.Timedelta:
        """How much of the radar's past is looked at; 0 if this model gets no background."""
        has_runs = bool(self.runs and model.blends)
        if not (has_runs or (model.needs.fades and lead > RECENT_FROM)):
            return pd.Timedelta(0)
        if math.prod(record.sizes[axis] for axis in "yx") <= _MOST_CELLS_FOR_A_DAY:
            return _DAY
        return _SPAN_OF_MORE * has_runs

    def on(self, record: Observations) -> "Blending":
        """With the past of this record, as it was read."""
        return replace(self, past=RadarPast.of(record)) if kind_of(record) == "grid" else self

    def added_to(self, windows: Windows, model: Model, lead: pd.Timedelta) -> Windows:
        if self.past is None or windows.grid is None or not (span := self.span(model, windows.grid, lead)):
            return windows
        runs = self.runs if model.blends else None
        backgrounds = []
        for issue_time in windows.issue_times:
            recent = self.past.before(issue_time, span, windows)
            background = Background(recent.frequency())
            try:
                if runs and (out := runs.out_at(issue_time, span)):
                    from rainahead.inputs.blending.guidance import learn_guidance

                    guidance, found = learn_guidance(
                        out, windows.grid, recent, issue_time=issue_time, lead=lead, held=runs.regridded
                    )
                    notes = (found, *_notes_on(out[-1][0], issue_time + lead))
                    background = replace(background, guidance=guidance, notes=notes)
                elif runs:
                    background = replace(background, notes=(f"{ALONE} {runs.why_none(issue_time)}",))
            except RainaheadError as error:
                if not self.is_live:
                    raise RainaheadError(f"--nwp: {error.args[0]}") from error
                background = replace(background, notes=(f"{ALONE} {error}",))
            backgrounds.append(background)
        return replace(windows, backgrounds=tuple(backgrounds))


def _notes_on(run: Observations, last_lead: np.datetime64) -> list[str]:
    notes = [f"The weather model: {note}" for note in notes_of(run)]
    if (end := run["time"].values[-1]) < last_lead:
        notes.append(f"The run ends at {format_instant(end)}, and the forecast then fades to the climate.")
    return notes
