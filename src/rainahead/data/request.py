"""What a forecast is asked to hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations, interval_of, kind_of, step_of
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR, Duration, format_duration, parse_duration

QUANTITIES = ("rain", "total", "peak")
SUFFIXES = ("", "_mean", "_probability", "_members")
MOTION = "motion"
DEFAULT_THRESHOLDS = {"rain": (0.5, 2.0, 8.0), "total": (0.5, 2.0, 5.0, 10.0, 20.0), "peak": (0.5, 2.0, 8.0)}
DEFAULT_MEMBERS = 20
MOST_MEMBERS = 1000
MOST_STEPS = 1000
MOST_THRESHOLDS = 100


@dataclass(frozen=True)
class Request:
    """What a model is asked for. `forecast` and `verify` make it from their keywords.

    Examples:
        >>> import pandas as pd
        >>> request = rainahead.Request(pd.Timedelta("5min"), (6, 12), ("rain", "total_mean"), {})
        >>> request.steps, request.quantities
        (12, ('rain', 'total'))
    """

    step: pd.Timedelta
    """The spacing of the record's stamps."""
    lead_steps: tuple[int, ...]
    """The leads to give, in steps after the issue time, ascending."""
    variables: tuple[str, ...]
    """Names such as rain, total_mean or peak_probability, and motion."""
    thresholds: Mapping[str, tuple[float, ...]]
    """Per quantity, ascending."""
    members: int = 0
    seed: int = 0
    draws_as_live: bool = False
    """Each issue time gets the members that a forecast from it alone would get, not draws of its own."""

    @property
    def steps(self) -> int:
        return self.lead_steps[-1]

    @property
    def lead(self) -> pd.Timedelta:
        """The longest."""
        return self.steps * self.step

    @property
    def leads(self) -> np.ndarray:
        return np.array(self.lead_steps) * self.step.to_timedelta64()

    @property
    def maps_per_lead(self) -> int:
        return sum(math.prod(self.front_shape(variable)) for variable in self.variables)

    def front_shape(self, variable: str) -> tuple[int, ...]:
        """The variable's dimensions ahead of case and lead: its thresholds, its members, or none."""
        quantity, _, role = variable.partition("_")
        if role == "probability":
            return (len(self.thresholds[quantity]),)
        return (self.members,) if role == "members" else ()

    @property
    def quantities(self) -> tuple[str, ...]:
        return _quantities_in(self.variables)


def default_lead(record: Observations) -> pd.Timedelta:
    """Two hours at a station. On a grid one hour, or three frames if they are hourly or slower."""
    step = step_of(record)
    if kind_of(record) == "station":
        return max(2 * HOUR, step)
    return 3 * step if step >= HOUR else HOUR


def make_request(
    record: Observations,
    *,
    lead: Duration | timedelta | None = None,
    every: Duration | None = None,
    variables: str | Sequence[str] | None = None,
    thresholds: float | Sequence[float] | None = None,
    members: int | None = None,
    seed: int = 0,
) -> Request:
    """Check what a user asks for against a record, and fill in the defaults.

    Naming `thresholds` adds the probabilities of each quantity asked for, and `members` its members.
    """
    for name, value, most in (("members", members or 0, MOST_MEMBERS), ("seed", seed, 2**32 - 1)):
        if not isinstance(value, int | np.integer) or not 0 <= value <= most:
            raise RainaheadError(f"{name} must be a whole number from 0 to {most}, not {value!r}.")
    names = _variables(record, variables)
    for suffix, is_asked in (("_probability", thresholds is not None), ("_members", members)):
        names += [quantity + suffix for quantity in _quantities_in(names) if is_asked]
    step, interval = step_of(record), interval_of(record)
    if interval != step and {"total", "peak"} & set(_quantities_in(names)):
        raise RainaheadError(
            f"Each value covers {format_duration(interval)} but they are {format_duration(step)} apart, "
            "so totals and peaks are unknown. Ask for rain, or give data without holes."
        )
    return Request(
        step=step,
        lead_steps=_lead_steps(record, lead, every),
        variables=tuple(dict.fromkeys(names)),
        thresholds=DEFAULT_THRESHOLDS
        if thresholds is None
        else dict.fromkeys(QUANTITIES, _thresholds(thresholds)),
        members=members or (DEFAULT_MEMBERS if any(name.endswith("_members") for name in names) else 0),
        seed=int(seed),
    )


def _quantities_in(variables: Sequence[str]) -> tuple[str, ...]:
    asked = {name.partition("_")[0] for name in variables}
    return tuple(quantity for quantity in QUANTITIES if quantity in asked)


def _variables(record: Observations, variables: str | Sequence[str] | None) -> list[str]:
    is_grid = kind_of(record) == "grid"
    if not variables:
        quantities = ("rain",) if is_grid else ("total", "peak")
        return [quantity + suffix for quantity in quantities for suffix in SUFFIXES[:3]]
    listed = ",".join(map(str, np.atleast_1d(variables)))
    names = [name.strip().lower() for name in listed.split(",")]
    known = [quantity + suffix for quantity in QUANTITIES for suffix in SUFFIXES]
    if is_grid:
        known.append(MOTION)
    if unknown := [name for name in names if name not in known]:
        raise RainaheadError(f"A forecast has no variable {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return names


def _lead_steps(record: Observations, lead: Duration | None, every: Duration | None) -> tuple[int, ...]:
    step = step_of(record)
    span = default_lead(record) if lead is None else parse_duration(lead, name="lead")
    if span < step:
        raise RainaheadError(f"The lead must be at least the data's step of {format_duration(step)}.")
    steps = math.ceil(span / step)
    if steps > MOST_STEPS:
        raise RainaheadError(f"That lead is {steps} steps; the limit is {MOST_STEPS}. Ask for a shorter one.")
    if every is None:
        stride = HOUR // step if kind_of(record) == "station" and not HOUR % step else 1
    else:
        stride, rest = divmod(parse_duration(every, name="every"), step)
        if rest:
            raise RainaheadError(f"every must be a multiple of the data's step of {format_duration(step)}.")
    return (*range(stride, steps, stride), steps)


def _thresholds(thresholds: float | Sequence[float]) -> tuple[float, ...]:
    problem = RainaheadError(
        f"thresholds must be 1 to {MOST_THRESHOLDS} numbers above 0, not {thresholds!r}."
    )
    try:
        values = np.unique(
            np.asarray(thresholds.split(",") if isinstance(thresholds, str) else thresholds, np.float64)
        )
    except (TypeError, ValueError):
        raise problem from None
    if not 0 < values.size <= MOST_THRESHOLDS or not (np.isfinite(values) & (values > 0)).all():
        raise problem
    return tuple(values.tolist())
