"""`grid`, `grid_model` and `delay`, which a station's train, forecast and verify share."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rainahead.data.delays import (
    GRID,
    DelayLike,
    check_delays,
    describe_delays,
    parse_delays,
    with_delays,
    with_newest_held,
)
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.windows import GRID_PREFIX
from rainahead.formats.grid.options import GridOptions
from rainahead.formats.options import ReadOptions
from rainahead.formats.period import EmptyPeriodError
from rainahead.formats.reading import Source, read_records
from rainahead.inputs.joining.feed import FOR_RESEARCH, Feed, delays_of, feed_of
from rainahead.inputs.joining.gradient import GRADIENTS, with_pwv_gradient
from rainahead.inputs.joining.join import Join, has_values
from rainahead.models.interface import Model, Provenance
from rainahead.models.resolve import ModelLike
from rainahead.runtime.errors import RainaheadError, for_user
from rainahead.runtime.times import HOUR, format_instant

log = logging.getLogger(__name__)
_ANY_HISTORY = 48 * HOUR
_NO_TIME = pd.Timedelta(0)


class Extras:
    """What reaches a station model besides its record, and what of the record reaches it late."""

    def __init__(
        self,
        grid: Source | None = None,
        grid_model: ModelLike | None = None,
        delay: DelayLike | None = None,
        reading: ReadOptions | None = None,
    ) -> None:
        if grid is None and grid_model is not None:
            raise RainaheadError("--grid-model nowcasts the files of --grid. Give those too.")
        self.grid, self.grid_model, self.delays = grid, grid_model, parse_delays(delay)
        # A station's units and clock say nothing about the grid's.
        self.reading = {name: getattr(reading, name, None) for name in GridOptions.model_fields}
        self.join: Join | None = None

    def for_training(self, records: Sequence[Observations], *, lead: pd.Timedelta) -> list[Observations]:
        if any(kind_of(record) == "grid" for record in records):
            return list(records)
        records = [with_pwv_gradient(record) for record in records]
        if self.grid is not None:
            self.join = Join.plan(self._read_around(records), self.grid_model, lead=lead)
            records = [self.join.onto(record, withheld=self.delays.get(GRID, _NO_TIME)) for record in records]
            _check_overlap(records, self.join.feed)
        return [with_delays(record, self.delays) for record in records]

    def predictors(
        self, named: tuple[str, ...] | None, records: Sequence[Observations]
    ) -> tuple[str, ...] | None:
        """Those that the user named and the grid's, unless they name some of those themselves."""
        if not named or not self.join or any(name.startswith(GRID_PREFIX) for name in named):
            return named
        known = [name for name in self.join.feed.variables if any(r[name].notnull().any() for r in records)]
        return (*(name for name in named if name != GRID), *known)

    def recorded(self, model: Model) -> Provenance:
        """The provenance of a model that was fitted on what `for_training` gave."""
        provenance = model.provenance
        settings: dict[str, Any] = {"delay": delays} if (delays := describe_delays(self.delays)) else {}
        if self.join and _from_grid(model):
            feed = self.join.feed
            settings["grid"] = feed.model_dump(mode="json")
            more = {
                "fitted_on": provenance.fitted_on + self.join.fitted_on,
                "notes": provenance.notes + (FOR_RESEARCH,) * feed.is_research,
            }
            provenance = provenance.model_copy(update=more)
        elif self.join:
            log.warning("%s takes nothing from a grid, so --grid had no effect.", model.name)
        return provenance.model_copy(update={"settings": provenance.settings | settings})

    def for_hindcast(self, record: Observations, models: Mapping[str, Model], at: np.ndarray) -> Observations:
        """With the grid's variables at these issue times only. All models wait for the same late sources."""
        if kind_of(record) == "grid":
            return record
        delays = delays_of(list(models.values())) | self.delays
        record = _with_gradient(record, list(models.values()))
        if feed := self._feed(record, models):
            withheld = delays.get(GRID, _NO_TIME)
            grids = self._read(at[0] - feed.history - withheld, at[-1]) if at.size else []
            record = Join.again(feed, grids, self.grid_model).onto(record, at=at, withheld=withheld)
            _check_overlap([record] if at.size else [], feed)
        applied = describe_delays({name: delays[name] for name in delays if name in record or name == GRID})
        return with_delays(record, delays).assign_attrs({"delay": applied} if applied else {})

    def for_forecast(
        self, record: Observations, model: Model, issue_time: pd.Timestamp
    ) -> tuple[Observations, list[str]]:
        """The model's window of the record, completed, and notes for the forecast."""
        if kind_of(record) == "grid":
            return record, []
        notes = [note for note in model.provenance.notes if note == FOR_RESEARCH]
        feed, delays = self._feed(record, {model.name: model}), delays_of([model])
        if not (feed or delays or _takes_gradient(model)):
            return record, notes
        step = step_of(record)
        span = (model.needs.frames(step) + 2) * step + max(delays.values(), default=_NO_TIME)
        record = record.reindex(
            time=pd.date_range(end=issue_time, periods=span // step, freq=step, unit="ns")
        )
        record = with_newest_held(_with_gradient(record, [model]), delays)
        if feed:
            late = delays.get(GRID, _NO_TIME)
            join = Join.again(feed, self._read(issue_time - feed.history - late, issue_time), self.grid_model)
            record = join.onto(record, at=record["time"].values[-1:], expected=late)
            if (unfed := record["station"].values[~has_values(record, feed)[-1]]).size:
                where = "" if unfed.size == record.sizes["station"] else f" at {', '.join(map(str, unfed))}"
                notes.append(
                    f"The grid is left out{where}: it has no fresh data at {format_instant(issue_time)}."
                )
        return record, notes

    def check(self, records: Sequence[Observations]) -> None:
        if self.grid is not None and any(kind_of(record) == "grid" for record in records):
            raise RainaheadError(
                "--grid adds a grid to station data, but the data itself holds a grid. "
                'Put a pattern in quotes, like --grid "radar/*.nc".'
            )
        check_delays(self.delays, records, has_grid=self.grid is not None)

    def _feed(self, record: Observations, models: Mapping[str, Model]) -> Feed | None:
        """What is to be joined. None if no model takes anything that the record lacks."""
        feeds = {label: feed_of(model) for label, model in models.items() if _from_grid(model)}
        if self.grid is None:
            for label in (label for label in feeds if _from_grid(models[label]) - set(record.data_vars)):
                kind = "ERA5" if (own := feeds[label]) and own.is_research else "radar"
                raise RainaheadError(
                    f"Model {label} was trained with a grid, and needs it. Give the {kind} with --grid."
                )
            return None
        if not (distinct := set(filter(None, feeds.values()))):
            raise RainaheadError(
                "Only a model that was trained with --grid can use one. "
                "Leave it out, or run: rainahead train STATION --grid FILES -o FOLDER"
            )
        if len(distinct) > 1:
            raise RainaheadError(
                f"{' and '.join(feeds)} were trained with different grids, grid models or leads. "
                "Verify them apart."
            )
        return distinct.pop()

    def _read_around(self, records: Sequence[Observations]) -> list[Observations]:
        times = np.concatenate([record["time"].values[[0, -1]] for record in records])
        if not (grids := self._read(times.min() - _ANY_HISTORY, times.max())):
            raise _no_overlap()
        return grids

    def _read(self, start: Any, end: Any) -> list[Observations]:
        """One stamp alone tells no step, and makes no nowcast."""
        assert self.grid is not None
        try:
            grids = read_records(self.grid, ReadOptions.parse(**self.reading, start=start, end=end))
        except EmptyPeriodError:
            return []
        except RainaheadError as error:
            if not any(
                for_user(option) in str(error)
                for option in ("--units", "--variable", "--interval", "--stamps")
            ):
                raise
            raise RainaheadError(
                f"{error} Here that option is the station's: convert the grid first, with rainahead prepare."
            ) from error
        return [grid for grid in grids if "step" in grid.attrs]


def _from_grid(model: Model) -> set[str]:
    names = model.needs.variables + model.needs.optional_variables
    return {name for name in names if name.startswith(GRID_PREFIX)}


def _takes_gradient(model: Model) -> bool:
    return bool(set(GRADIENTS) & {*model.needs.variables, *model.needs.optional_variables})


def _with_gradient(record: Observations, models: Sequence[Model]) -> Observations:
    return with_pwv_gradient(record) if any(map(_takes_gradient, models)) else record


def _check_overlap(records: Sequence[Observations], feed: Feed) -> None:
    if records and not any(has_values(record, feed).any() for record in records):
        raise _no_overlap()


def _no_overlap() -> RainaheadError:
    return RainaheadError(
        "The files of --grid show nothing at the station's times. Check their period and --timezone."
    )
