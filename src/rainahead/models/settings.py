"""The settings that every model's training shares. A model adds its own in a subclass."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from rainahead.data.splits import SplitMethod
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.options import ANY_CASE, LISTED, Options
from rainahead.runtime.times import parse_duration, parse_instant


def _history(value: Any) -> Any:
    if isinstance(value, str) and not value.strip().isdigit():
        return parse_duration(value, name="history")
    if not isinstance(value, timedelta) and not (str(value).strip().isdigit() and int(value) > 0):
        raise RainaheadError(f"history must be a number of frames or a length like 8h, not {value!r}.")
    return value if isinstance(value, timedelta) else int(value)


Span = Annotated[
    timedelta, BeforeValidator(lambda value, about: parse_duration(value, name=about.field_name))
]
Moment = Annotated[
    datetime, BeforeValidator(lambda value, about: parse_instant(value, name=about.field_name))
]
Names = Annotated[tuple[str, ...], LISTED]


class Settings(Options):
    """The checked, frozen settings of a training run. `train` describes them.

    A model adds its own as fields of a subclass, which become keywords of `train`, `--set` options and
    keys of its TOML file.

    Examples:
        >>> class Mine(rainahead.Settings):
        ...     width: int = 16
        >>> settings = Mine.parse(width="32", lead="90min")
        >>> settings.width, settings.lead.total_seconds()
        (32, 5400.0)
    """

    minutes: PositiveFloat | None = None
    """Time to train for. With neither this nor `steps`, the model chooses."""
    steps: PositiveInt | None = None
    """Optimiser steps or boosting rounds. With `seed`, it makes a run repeatable."""
    seed: NonNegativeInt = 0
    lead: Span | None = None
    """`train` fills in the default before a model sees it."""
    history: Annotated[int | timedelta, BeforeValidator(_history)] | None = None
    predictors: Names | None = None
    """By default the model chooses among those present."""
    split: Annotated[SplitMethod, ANY_CASE] = "time"
    validation_from: Moment | None = None
    test_from: Moment | None = None
    device: str = "auto"
    checkpoints: Path | None = Field(default=None, exclude=True)
    """A folder from which a killed run resumes."""
