"""`rainahead ppp`"""

from typing import Annotated

import typer


def command(
    files: Annotated[list[str], typer.Argument(metavar="RINEX...", help="Observations, packed or not.")],
    output: Annotated[str, typer.Option("--output", "-o", help="X.csv")],
    products: Annotated[
        list[str] | None, typer.Option(help="Navigation, orbits, clocks, antennas: files, folders, patterns.")
    ] = None,
    backward: Annotated[
        bool, typer.Option("--backward", help="Also run backward: smoother, but each delay sees later data.")
    ] = False,
    kinematic: Annotated[bool, typer.Option("--kinematic", help="A new position at each epoch.")] = False,
    elevation_mask: Annotated[float | None, typer.Option(help="In degrees; 7 by default.")] = None,
    settle: Annotated[str | None, typer.Option(help="How much of the start to drop; 1h by default.")] = None,
) -> None:
    """Get zenith delays from GNSS observations, through RTKLIB."""
    from rainahead.api.ppp import ppp

    table = ppp(
        files,
        output,
        products=products or (),
        backward=backward,
        kinematic=kinematic,
        elevation_mask=elevation_mask,
        settle=settle,
    )
    delays = table["ztd_mm"]
    typer.echo(f"Wrote {len(table):,} delays of {delays.min():.0f} to {delays.max():.0f} mm to {output}")
