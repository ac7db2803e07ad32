"""`rainahead train`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from rainahead.cli.options import (
    Delay,
    Files,
    Grid,
    GridModel,
    Lead,
    NoGauge,
    with_read_options,
)
from rainahead.runtime.errors import RainaheadError
from rainahead.training.ranks import is_first_process


@with_read_options
def command(
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="Folder for the model and its report.")],
    model: Annotated[
        str | None,
        typer.Option(help="A name, or module:Class. By default lagrangian, or boosted at stations."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Time to train for.")] = None,
    steps: Annotated[int | None, typer.Option(help="Steps to train for; repeatable with --seed.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help="A model to fine-tune, or scratch.")
    ] = None,
    lead: Lead = None,
    history: Annotated[str | None, typer.Option(help="A number of frames, or a length like 8h.")] = None,
    predictors: Annotated[str | None, typer.Option(help="Variables to use, like rain,pwv.")] = None,
    no_gauge: NoGauge = False,
    grid: Grid = None,
    grid_model: GridModel = None,
    delay: Delay = None,
    split: Annotated[str | None, typer.Option(help="time (the default), weeks or paper.")] = None,
    validation_from: Annotated[str | None, typer.Option(help="UTC start of the validation part.")] = None,
    test_from: Annotated[str | None, typer.Option(help="UTC start of the test part.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of every random choice.")] = None,
    device: Annotated[str | None, typer.Option(help="auto (the default), cpu, cuda or mps.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting of the model.")
    ] = None,
    **reading: Any,
) -> None:
    """Train a model, and score it on the held-out end of the data."""
    from rainahead.api.train import train

    named: dict[str, Any] = {
        "grid": grid,
        "grid_model": grid_model,
        "delay": delay or None,
        "minutes": minutes,
        "steps": steps,
        "start_from": start_from,
        "lead": lead,
        "history": history,
        "predictors": predictors,
        "no_gauge": no_gauge or None,
        "split": split,
        "validation_from": validation_from,
        "test_from": test_from,
        "seed": seed,
        "device": device,
    }
    options: dict[str, Any] = named | reading | dict(map(_setting, settings or []))
    trained = train(files, model, output=output, config=config, **options)
    if is_first_process():
        report = ", with report.html" if trained.provenance.scores else ""
        typer.echo(f"Saved {trained.name} in {output}{report}")
        if model and ":" in model:
            typer.echo(f"Use it with --model {model}@{output}")


def _setting(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    name = name.strip().lower().replace("-", "_")
    if not has_value or name in ("observations", "model", "output", "config"):
        raise RainaheadError(f"--set takes a setting of the model, like width=32, not {text!r}.")
    return name, value.strip()
