"""scores.csv, diagrams.csv and a report.html that needs no other file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from rainahead.data.observations import step_of
from rainahead.formats.writers.tables import write_quoted
from rainahead.report import diagrams, figures
from rainahead.report.own_files import REPORT
from rainahead.report.tables import HEADLINE, Group, groups_of, rows_where
from rainahead.runtime.outputs import PathLike, whole_files
from rainahead.runtime.times import format_duration, format_instant
from rainahead.scores.table import ALL
from rainahead.verification.trial import Trial
from rainahead.verification.verification import Verification, describe_cases

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BASELINE_COLOURS = {"persistence": "#6b7280", "extrapolation": "#e69f00", "climatology": "#e69f00"}
_COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#5b2a86", "#8c6d31", "#111111")
_QUANTITIES = {
    "rain": "Rain rate",
    "total": "Total since the issue time",
    "peak": "Peak rate",
    "amount": "Amount in each interval",
}


@dataclass(frozen=True)
class _Quantity:
    title: str
    models: list[str]
    headline: list[Group]
    everything: list[Group]
    breakdowns: dict[str, dict[str, list[Group]]]
    by_lead: list[figures.Picture]
    diagrams: list[figures.Picture]


def write_report(
    results: Mapping[str, Verification], folder: PathLike, *, credits: Sequence[str] = ()
) -> None:
    """`results` are by title, each a part of the page. With several, the tables gain a column `data`."""
    with whole_files(folder, REPORT) as staging:
        for name in ("scores", "diagrams"):
            tables = {title: getattr(result, name) for title, result in results.items()}
            table = pd.concat(tables, names=["data", None]).reset_index("data", drop=len(tables) == 1)
            write_quoted(table, staging / f"{name}.csv")
        parts = [_part(title, result) for title, result in results.items()]
        (staging / "report.html").write_text(
            render("page.html", parts=parts, credits=credits), encoding="utf-8"
        )


def render(template_name: str, **context: Any) -> str:
    """Fill a template of this folder. Every value is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(template_name).render(**context)


def _part(title: str, result: Verification) -> dict[str, Any]:
    own_colours = cycle(_COLOURS)
    colours = {
        label: _BASELINE_COLOURS.get(label) or next(own_colours) for label in result.scores["model"].unique()
    }
    curves = [
        figures.panel(
            f"Training of {label}",
            diagrams.training_curves,
            model.provenance.curves,
            colours[label],
            caption="Dashed: training. Solid: validation.",
        )
        for label, model in result.models.items()
        if model.provenance.curves and label in colours
    ]
    return {
        "title": title,
        "facts": list(_facts(result)),
        "notes": result.notes,
        "colours": colours,
        "reference": result.layout.reference,
        "quantities": [_quantity(result, name, colours) for name in result.scores["quantity"].unique()],
        "examples": list(figures.example_pictures(result.example, colours)),
        "curves": curves,
    }


def _facts(result: Verification) -> Iterator[tuple[str, str]]:
    trials, method = result.trials, result.trials[0].method
    for trial in trials:
        yield "Data" if len(result.layout.records) == 1 else f"Record {trial.number}", _describe(trial)
    yield "Cases", describe_cases(result.tally.counts)
    cells = "those that every model forecast" if method.common_cells else "all that were observed"
    margin = f", more than {method.margin} cells from the edge of coverage" if method.margin else ""
    missing = "" if method.common_cells else "; a missing forecast counts as dry"
    yield "Values scored", cells + margin + missing
    if result.scores["lower"].notna().any():
        lengths = " or ".join(dict.fromkeys(format_duration(trial.block_length) for trial in trials))
        yield "Intervals", f"95%, by resampling {result.blocks} blocks of {lengths}, the same for every model"


def _describe(trial: Trial) -> str:
    sizes, times = trial.scored.sizes, trial.cases.times
    if "station" in sizes:
        place = (
            str(trial.record["station"].values[0])
            if sizes["station"] == 1
            else f"{sizes['station']} stations"
        )
    elif trial.places:
        place = f"{len(trial.places.places):,} places"
    else:
        place = f"{sizes['y']} x {sizes['x']} cells"
    first, last = map(format_instant, times[[0, -1]])
    return (
        f"{place}, every {format_duration(step_of(trial.record))}; leads to "
        f"{format_duration(trial.request.leads[-1])}, issued from {first} to {last}"
    )


def _quantity(result: Verification, quantity: str, colours: diagrams.Colours) -> _Quantity:
    scores = result.scores[result.scores["quantity"] == quantity]
    overall, models = rows_where(scores), list(scores["model"].unique())
    breakdowns = {}
    for scope in ("lead", "season", "record"):
        rows = rows_where(scores, **{scope: None})
        by_name = rows[rows[scope] != ALL].groupby(scope, sort=False)
        if len(by_name) > 1:
            breakdowns[scope] = {str(name): groups_of(own, models, only=HEADLINE) for name, own in by_name}
    each_lead = rows_where(scores, lead=None).dropna(subset="lead_minutes")
    points = rows_where(result.diagrams, quantity=quantity)
    first_threshold = overall[~(overall["threshold"] > overall["threshold"].min())]
    return _Quantity(
        title=_QUANTITIES[quantity],
        models=models,
        headline=groups_of(
            first_threshold, models, only=(*HEADLINE, "uncentred_correlation", "missing_share")
        ),
        everything=groups_of(overall, models),
        breakdowns=breakdowns,
        by_lead=list(figures.lead_pictures(each_lead, colours)),
        diagrams=list(figures.diagram_pictures(overall, points, colours)),
    )
