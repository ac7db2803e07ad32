"""`rainahead demo`"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")] = Path(
        "rainahead-demo"
    ),
) -> None:
    """Forecast and verify the built-in real samples; write pictures and a report."""
    from rainahead.api.demo import demo
    from rainahead.report.tables import as_text

    for title, scores in demo(output).items():
        typer.echo(f"{title}\n{as_text(scores)}\n")
    typer.echo(f"Open {output / 'report.html'} and {output / 'radar-forecast.gif'}.")
