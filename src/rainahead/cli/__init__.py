"""The `rainahead` command: one file for each of its commands, each a thin call of a verb."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from rainahead.data.errors import RainaheadError

COMMANDS = (
    "demo",
    "inspect",
    "fetch",
    "prepare",
    "explore",
    "train",
    "forecast",
    "verify",
    "ppp",
    "watch",
    "serve",
)


class _ToStderr(logging.Handler):
    """Looks stderr up for each line, because a progress bar swaps it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(self.format(record) + "\n")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Forecast rain for the next minutes to hours.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        if not find_spec(f"rainahead.cli.{name}"):
            continue
        command = import_module(f"rainahead.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("rainahead")
    log.handlers = [_ToStderr()]
    log.setLevel(logging.INFO)
    try:
        build_app()(arguments, prog_name="rainahead")
    except RainaheadError as error:
        log.error("Error: %s", error)
        sys.exit(1)
