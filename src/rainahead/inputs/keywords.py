"""The options of `read` as typed keywords, which every verb that reads takes too."""

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from rainahead.formats.reading import Source
from rainahead.inputs.options import InputOptions
from rainahead.runtime.times import Duration, Instant

Verb = TypeVar("Verb", bound=Callable[..., Any])


class ReadKeywords(TypedDict, total=False):
    """The fields of `InputOptions`, with the types that a caller may give."""

    variable: str | None
    units: str | None
    interval: Duration | None
    stamps: Literal["start", "middle", "end"] | None
    override: str | Sequence[str] | None
    start: Instant | None
    end: Instant | None
    bbox: str | Sequence[float] | None
    zr: str | Sequence[float] | None
    time_pattern: str | None
    running_totals: bool | None
    importer: str | None
    importer_options: Mapping[str, Any] | None
    latitude: float | None
    longitude: float | None
    height: float | None
    station: str | None
    station_per_file: bool | None
    column: Mapping[str, str] | None
    timezone: str | None
    dayfirst: bool | None
    time_format: str | None
    encoding: str | None
    step: Duration | None
    settle: Duration | None
    weather: Source | None
    weather_height: float | None
    target: Source | None
    target_units: str | None
    raw: bool | None


def lists_read_keywords(verb: Verb) -> Verb:
    """Spell out `**reading` in a verb's signature and docstring, for `help` and notebooks."""
    signature = inspect.signature(verb)
    own = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in ReadKeywords.__annotations__.items()
    ]
    parameters = sorted([*own, *keywords], key=lambda parameter: parameter.kind)
    verb.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    lines = (
        f"{name}: {InputOptions.model_fields[name].description}" for name in ReadKeywords.__annotations__
    )
    section = "Keyword Args:\n" + textwrap.indent("\n".join(lines), "    ")
    verb.__doc__ = inspect.cleandoc(verb.__doc__ or "").replace("Returns:", f"{section}\n\nReturns:", 1)
    return verb
