"""What a station model remembers of the grid and the delays that it was trained with."""

import json
import re
import zlib
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rainahead.data.delays import parse_delays
from rainahead.data.geometry import is_geographic
from rainahead.data.observations import Observations, interval_of, step_of
from rainahead.inputs.joining.predictors import TENDENCY_SPAN, field_names, nowcast_names
from rainahead.models.interface import Model
from rainahead.models.resolve import ModelLike, resolve_model
from rainahead.models.store import MANIFEST
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.options import Options
from rainahead.runtime.times import HOUR

FOR_RESEARCH = (
    "For research only: this model takes ERA5, which is published days late and draws on observations "
    "made after the issue time."
)
# A frame serves until the next is due, and so much longer.
PATIENCE = pd.Timedelta(minutes=15)
_OTHER_STEPS = 2.5
_SPANS_MINUTES = (10, 30, 60, 120, 180, 360, 720)
_ERA5_SIGNS = re.compile(r"era-?5|ecmwf|european centre for medium|reanalysis", re.IGNORECASE)
_ERA5_NAMES = {"tp", "total_precipitation", "t2m", "2t", "d2m", "2d", "u10", "10u", "tcwv", "tcc"}
_ERA5_DEGREES = (0.1, 0.25)


class Nowcaster(Options):
    """The grid model that feeds a station model."""

    name: str
    folder: str | None = None
    checksum: str | None = None
    """Of a user's own weights. A baseline or a shipped model is known by its name."""
    step: timedelta
    history: timedelta
    spans: tuple[int, ...]
    """The minutes ahead over which its rain is summed up."""

    @classmethod
    def of(cls, given: ModelLike | None, model: Model, grid: Observations, lead: pd.Timedelta) -> Self:
        step, minute = step_of(grid), pd.Timedelta(minutes=1)
        reach = max(min(lead, model.needs.longest_lead or lead), step)
        shorter = [minutes for minutes in _SPANS_MINUTES if step <= minutes * minute < reach]
        path = Path(given).expanduser() if isinstance(given, str | Path) else None
        return cls(
            name=model.name,
            folder=str(path.resolve()) if path and (path / MANIFEST).is_file() else None,
            checksum=None if _is_built_in(model, grid) else _checksum(model),
            step=step,
            history=model.needs.frames(step) * step,
            spans=(*shorter, max(round(reach / minute), 1)),
        )

    def suits(self, grid: Observations) -> bool:
        """Radar of another step will do, but an hourly reanalysis does not stand in for radar."""
        return "rain" in grid and 1 / _OTHER_STEPS <= step_of(grid) / self.step <= _OTHER_STEPS

    def open(self, given: ModelLike | None, grid: Observations) -> Model:
        """The same model again. `given` says where it is now."""
        if given is None and self.checksum and not (self.folder and Path(self.folder, MANIFEST).is_file()):
            was = f", which is no longer in {self.folder}" if self.folder else ""
            raise RainaheadError(
                f"This model was fed by a {self.name} model of your own{was}. Give it with --grid-model."
            )
        model = resolve_model(given or (self.folder if self.checksum else self.name), grid)
        checksum = None if _is_built_in(model, grid) else _checksum(model)
        if (model.name, checksum) != (self.name, self.checksum):
            fed_by = f"the {self.name} model" + (f" that was in {self.folder}" if self.folder else "")
            raise RainaheadError(
                f"This model learned from the nowcasts of {fed_by}, and would misread those of another. "
                "Give that one with --grid-model, or train again."
            )
        return model


class Feed(Options):
    nowcaster: Nowcaster | None = None
    fields: tuple[str, ...] = ()
    is_research: bool = False

    @property
    def history(self) -> pd.Timedelta:
        """How far before an issue time frames may be needed."""
        of_fields = 3 * TENDENCY_SPAN if self.fields else pd.Timedelta(0)
        of_rain = (
            _OTHER_STEPS * (self.nowcaster.history + self.nowcaster.step) if self.nowcaster else of_fields
        )
        return PATIENCE + max(of_fields, of_rain)

    @property
    def variables(self) -> list[str]:
        names = nowcast_names(self.nowcaster.spans) if self.nowcaster else []
        return names + [name for field in self.fields for name in field_names(field)]


def feed_of(model: Model) -> Feed | None:
    """None for a model that takes nothing from a grid."""
    stored = model.provenance.settings.get("grid")
    return None if stored is None else Feed.parse(**stored)


def delays_of(models: Sequence[Model]) -> dict[str, pd.Timedelta]:
    """Per variable, the longest delay that any of these was trained with."""
    each = [parse_delays(model.provenance.settings.get("delay")) for model in models]
    return dict(sorted((pair for own in each for pair in own.items()), key=lambda pair: pair[1]))


def is_era5(grid: Observations) -> bool:
    """Converted files may keep nothing but its hourly step and its cells, so those count as a sign too."""
    if interval_of(grid) < HOUR:
        return False
    read = grid.encoding.get("read_from", {}).get("variables", {})
    spacing = np.abs(np.diff(grid["y"].values[:2])) if is_geographic(grid) else np.zeros(0)
    return bool(
        _ERA5_SIGNS.search(" ".join(map(str, grid.attrs.values())))
        or _ERA5_NAMES & {name.lower() for name, _ in read.values()}
        or np.isclose(spacing[:, None], _ERA5_DEGREES, atol=1e-3).any()
    )


def _is_built_in(model: Model, grid: Observations) -> bool:
    if not model.is_learned:
        return True
    try:
        shipped = resolve_model(model.name, grid)
    except RainaheadError:  # no weights of this kind are shipped
        return False
    return model is shipped or _checksum(model) == _checksum(shipped)


def _checksum(model: Model) -> str:
    """How it was trained tells one model from another, wherever it is kept."""
    story = json.loads(model.provenance.model_dump_json(include={"settings", "fitted_on", "curves"}))
    return f"{zlib.crc32(json.dumps(story, sort_keys=True).encode()):08x}"
