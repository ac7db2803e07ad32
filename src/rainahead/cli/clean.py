"""`rainahead clean`"""

from typing import Annotated, Any

import typer

from rainahead.cli.options import Files, with_read_options


@with_read_options
def command(
    files: Files,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="X.nc, X.zarr, or X.csv for stations.")
    ] = None,
    **reading: Any,
) -> None:
    """Show the faults that are taken out of radar or gauges, and write the cleaned record."""
    from rainahead.api.clean import clean
    from rainahead.data.observations import notes_of

    record = clean(files, output, **reading)
    typer.echo("\n".join(notes_of(record)) or "Found no faults.")
    if output is not None:
        typer.echo(f"Wrote {record.sizes['time']:,} stamps to {output}")
