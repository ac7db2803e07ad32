"""`rainahead explore`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rainahead.cli.options import Files, Seed, with_read_options


@with_read_options
def command(
    files: Files,
    output: Annotated[str, typer.Option("--output", "-o", help="The folder for the page and pictures.")],
    samples: Annotated[int | None, typer.Option(help="How many values to draw; 20000 by default.")] = None,
    seed: Seed = 0,
    **reading: Any,
) -> None:
    """Show distributions, and what tells of rain: correlation, mutual information, a forest."""
    from rainahead.api.explore import explore

    explore(files, output, samples=samples, seed=seed, **reading)
    typer.echo(f"Wrote {Path(output, 'explore.html')}")
