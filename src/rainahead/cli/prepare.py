"""`rainahead prepare`"""

from typing import Annotated, Any

import typer

from rainahead.cli.options import Files, Scheduler, Workers, with_read_options


@with_read_options
def command(
    files: Files,
    output: Annotated[str, typer.Option("--output", "-o", help="X.zarr, X.nc, or X.csv for stations.")],
    scheduler: Scheduler = None,
    workers: Workers = None,
    **reading: Any,
) -> None:
    """Convert files once, for fast training."""
    from rainahead.api.prepare import prepare

    record = prepare(files, output, scheduler=scheduler, workers=workers, **reading)
    typer.echo(
        f"Wrote {record.sizes['time']:,} stamps of {', '.join(map(str, record.data_vars))} to {output}"
    )
