"""`rainahead inspect`"""

from typing import Any

import typer

from rainahead.cli.options import Files, with_read_options


@with_read_options
def command(files: Files, **reading: Any) -> None:
    """Say what the files hold: variables, units, step, gaps, wet share and what was dropped."""
    from rainahead.api.inspect import inspect

    typer.echo(inspect(files, **reading))
