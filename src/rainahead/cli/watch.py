"""`rainahead watch`"""

from pathlib import Path
from typing import Annotated

import typer

WatchFile = Annotated[Path, typer.Argument(metavar="X.toml", help="Sources, forecast and alerts.")]
Replay = Annotated[bool, typer.Option("--replay", help="Play the files as if live; nothing is delivered.")]


def command(
    config: WatchFile,
    once: Annotated[bool, typer.Option("--once", help="Do the newest stamp and exit, for cron.")] = False,
    replay: Replay = False,
    test_alert: Annotated[bool, typer.Option("--test-alert", help="Send a test to every channel.")] = False,
) -> None:
    """Forecast as data arrives, and send alerts."""
    from rainahead.live.watch import watch

    watch(config, once=once, replay=replay, test_alert=test_alert)
