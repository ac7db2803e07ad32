"""Arguments and options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import typer

from rainahead.inputs.options import InputOptions
from rainahead.runtime.errors import RainaheadError, flag_of

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or patterns.")]
Lead = Annotated[str | None, typer.Option(help="How far ahead, like 60min or 3h.")]
Every = Annotated[str | None, typer.Option(help="Spacing of the leads, like 10min.")]
Variables = Annotated[str | None, typer.Option(help="What to compute, like rain,total_probability.")]
Thresholds = Annotated[str | None, typer.Option(help="Like 10mm or 2,8mm/h. The unit picks the quantity.")]
Members = Annotated[int | None, typer.Option(help="Number of plausible outcomes to draw.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Places = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE|TOWN", help="Points in a table, or polygons in a GIS file; may repeat."),
]

Gauges = Annotated[
    list[str] | None, typer.Option(metavar="FILES", help="Gauges that adjust the radar; may repeat.")
]
GaugeOptions = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="How to read the gauges, like units=mm; may repeat."),
]

Nwp = Annotated[
    list[str] | None, typer.Option(metavar="FILES", help="A weather model's runs to blend with; may repeat.")
]
NwpDelay = Annotated[str | None, typer.Option(help="How long after its start a run is out; by default 1h.")]
NoGauge = Annotated[bool, typer.Option("--no-gauge", help="At a station, rain is no input.")]
Grid = Annotated[
    list[str] | None, typer.Option(metavar="FILES", help="Radar or ERA5 around a station; may repeat.")
]
GridModel = Annotated[str | None, typer.Option(help="The model that nowcasts --grid: a name or a folder.")]
Delay = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=LENGTH", help="A source that runs late, like pwv=45min; may repeat."),
]

Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Workers = Annotated[int | None, typer.Option(help="Work in so many processes on this machine.")]


def sort_out_grid(files: list[str], grid: list[str] | None) -> tuple[list[str], list[str] | None]:
    """A shell turns `--grid radar/*.nc` into one grid and many plain arguments. Put those back."""
    shapes = {re.sub(r"\d", "0", name) for name in grid or ()}
    own = [name for name in files if re.sub(r"\d", "0", name) not in shapes] or files
    return own, [*(grid or ()), *(name for name in files if name not in own)] or None


def numbers(text: str | None, *, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise RainaheadError(f"{option} takes numbers with commas between them, not {text!r}.") from None


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in `**reading` every field of InputOptions as an option.

    Values arrive as typed, and InputOptions converts them: a bool field is a flag or a pair, a dict or
    list field is an option that repeats, and any other is one text.
    """
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    for name, field in InputOptions.model_fields.items():
        flags = [flag_of(name)] if field.annotation is bool else []
        option = typer.Option(*flags, help=field.description, rich_help_panel="Reading", show_default=False)
        typed: Any = _typed_as(field.annotation)
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[typed, option]
            )
        )

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(
            **{k: v for k, v in given.items() if k not in InputOptions.model_fields or v not in (None, [])}
        )

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _typed_as(annotation: Any) -> Any:
    kinds = {get_origin(kind) or kind for kind in (annotation, *get_args(annotation))}
    if kinds & {dict, list}:
        return list[str] | None
    return bool | None if bool in kinds else str | None
