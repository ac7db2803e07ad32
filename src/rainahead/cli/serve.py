"""`rainahead serve`"""

from typing import Annotated

import typer

from rainahead.cli.watch import Replay, WatchFile

Port = Annotated[int | None, typer.Option(help="By default 8000; 0 takes any free one.")]


def command(
    config: WatchFile,
    host: Annotated[
        str | None, typer.Option(help="By default 127.0.0.1. Any other needs a token in RAINAHEAD_TOKEN.")
    ] = None,
    port: Port = None,
    replay: Replay = False,
) -> None:
    """Watch, and show the forecasts and alerts on a web page and a JSON API."""
    from rainahead.live.serve import serve

    serve(config, host=host, port=port, replay=replay)
