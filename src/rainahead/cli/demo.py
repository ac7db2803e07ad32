"""`rainahead demo`"""

from pathlib import Path
from typing import Annotated

import typer

from rainahead.cli.serve import Port


def command(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")] = Path(
        "rainahead-demo"
    ),
    serve: Annotated[
        bool, typer.Option("--serve", help="Play the samples as if live, on a web page.")
    ] = False,
    port: Port = None,
) -> None:
    """Forecast and verify the built-in real samples; write pictures and a report."""
    if serve:
        from rainahead.live.demo import serve_demo

        serve_demo(port=port)
        return
    from rainahead.api.demo import demo
    from rainahead.report.tables import as_text

    for title, scores in demo(output).items():
        typer.echo(f"{title}\n{as_text(scores)}\n")
    typer.echo(f"Open {output / 'report.html'} and {output / 'radar-forecast.gif'}.")
