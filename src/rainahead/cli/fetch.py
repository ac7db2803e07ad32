"""`rainahead fetch`"""

from pathlib import Path
from typing import Annotated, Any

import typer

command = typer.Typer(help="Download from a public archive. Run it again to resume.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file whose fetch table holds these options.")]
Start = Annotated[str | None, typer.Option(help="In UTC, like 2023, 2023-06-01 or 2023-06-01T12:00.")]
End = Annotated[str | None, typer.Option(help="In UTC, and included: 2023-06 is the end of June.")]
Tries = Annotated[int | None, typer.Option(help="How often to try each request; by default 5.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say the size, and download nothing.")]


@command.command()
def era5(
    output: Output,
    config: Config = None,
    start: Start = None,
    end: End = None,
    bbox: Annotated[str | None, typer.Option(metavar="W,S,E,N", help="The box, in degrees.")] = None,
    area: Annotated[str | None, typer.Option(metavar="N,W,S,E", help="The box, in the CDS's order.")] = None,
    variables: Annotated[str | None, typer.Option(help="Like rain,wind_u,wind_v; by default rain.")] = None,
    via: Annotated[str | None, typer.Option(help="cds (the default; needs a key) or arco.")] = None,
    tries: Tries = None,
    dry_run: DryRun = False,
) -> None:
    """Hourly ERA5 reanalysis, in whole days."""
    _fetch("era5", **locals())


@command.command()
def mrms(
    output: Output,
    config: Config = None,
    start: Start = None,
    end: End = None,
    newest: Annotated[int | None, typer.Option(help="The newest so many frames, not a period.")] = None,
    every: Annotated[str | None, typer.Option(help="Spacing of the frames; by default 2min.")] = None,
    tries: Tries = None,
    dry_run: DryRun = False,
) -> None:
    """Radar rain rates over the contiguous United States."""
    _fetch("mrms", **locals())


@command.command()
def ngl(
    output: Output,
    config: Config = None,
    stations: Annotated[
        list[str] | None, typer.Option("--stations", "--station", help="Codes, like ABMF,P123.")
    ] = None,
    start: Start = None,
    end: End = None,
    tries: Tries = None,
    dry_run: DryRun = False,
) -> None:
    """GNSS zenith delays and water vapour from the Nevada Geodetic Laboratory, in whole years."""
    _fetch("ngl", **locals())


def _fetch(archive: str, output: Path, dry_run: bool, **options: Any) -> None:
    from rainahead.api.fetch import fetch

    if files := fetch(archive, output, dry_run=dry_run or None, **options):
        typer.echo(f"{len(files)} {'file is' if len(files) == 1 else 'files are'} in {output}.")
