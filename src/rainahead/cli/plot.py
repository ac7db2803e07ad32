"""`rainahead plot`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rainahead.cli.options import Files, Places, with_read_options
from rainahead.runtime.errors import RainaheadError

_PANEL = "Pictures"


def _option(text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel=_PANEL, **more)


Draw = Annotated[str | None, _option("The variables or scores to draw, like rain_probability.")]
Time = Annotated[str | None, _option("Valid times of the maps, like 30min or in UTC. One fills a page.")]
Zoom = Annotated[str | None, _option("west,south,east,north; a file of places; or a town, like Bern,30km.")]
Tracks = Annotated[bool, _option("Draw the storm cells and their paths.", "--tracks")]
Clock = Annotated[str | None, _option("The time zone of the labels, like UTC; by default the local one.")]
Title = Annotated[str | None, _option("Your own title.")]


@with_read_options
def command(
    files: Files,
    output: Annotated[
        list[Path], typer.Option("--output", "-o", help="A .png, .pdf, .svg or .gif; may repeat.")
    ],
    draw: Draw = None,
    time: Time = None,
    threshold: Annotated[str | None, _option("Of a chance or a score, like 2 or 10mm.")] = None,
    member: Annotated[str | None, _option("Numbers of members, from 0.")] = None,
    point: Annotated[
        list[str] | None, typer.Option(metavar="LAT,LON|NAME", help="Draw the series here; may repeat.")
    ] = None,
    places: Places = None,
    zoom: Zoom = None,
    motion: Annotated[bool | None, _option("Arrows; by default if the forecast holds its motion.")] = None,
    tracks: Tracks = False,
    observations: Annotated[
        list[str] | None, typer.Option(metavar="FILES", help="The rain before a forecast; may repeat.")
    ] = None,
    clock: Clock = None,
    title: Title = None,
    towns: Annotated[bool, _option("Whether maps show towns.")] = True,
    **reading: Any,
) -> None:
    """Draw observations, a stored forecast, or a report's scores.csv or diagrams.csv."""
    from rainahead.api.plot import plot

    plot(
        files,
        draw,
        time=time,
        threshold=threshold,
        member=member,
        point=point or None,
        places=places or None,
        zoom=zoom,
        motion=motion,
        tracks=_cells(files, observations, time, places or point or None, reading) if tracks else None,
        observations=observations,
        clock=clock,
        title=title,
        towns=towns,
        output=output,
        **reading,
    )


def _cells(
    files: list[str], observations: list[str] | None, time: str | None, places: Any, reading: Any
) -> Any:
    """As they were when the forecast was issued, or in the last of the frames that are drawn."""
    from rainahead.api.read import read
    from rainahead.api.track import track
    from rainahead.formats.forecasts import holds_forecast, read_forecast
    from rainahead.formats.writers.contents import issue_time_of
    from rainahead.report.choices import Choices

    if observations:
        at = issue_time_of(read_forecast(files[0]))
    elif Path(files[0]).suffix.lower() in (".nc", ".zarr") and holds_forecast(Path(files[0])):
        raise RainaheadError("Tracks are found in radar. Give it with --observations.")
    else:
        held = read(files, **reading).indexes["time"]
        at = held[-1] if time is None else Choices(time=time).times(held, held[-1]).max()
    return track(observations or files, at=at, places=places, **reading)
