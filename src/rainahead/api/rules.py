"""The [forecast] and [[alert]] tables of a watch file, which `watch` and a backtest read alike."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from rainahead.alerts.rule import Rule, Span
from rainahead.data.observations import Observations, kind_of, step_of
from rainahead.data.request import DEFAULT_MEMBERS, DEFAULT_THRESHOLDS, MOST_MEMBERS, SUFFIXES
from rainahead.models.store import MANIFEST
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.options import LISTED, Options

CHANNELS = ("webhook", "email", "command")
# A station's members cost next to nothing.
_STATION_MEMBERS = 200


class ForecastTable(Options):
    lead: Span = None
    model: str | None = None
    members: int | None = Field(None, ge=0, le=MOST_MEMBERS)
    thresholds: Annotated[tuple[Annotated[float, Field(gt=0)], ...], LISTED] = ()
    seed: int = Field(0, ge=0, lt=2**32)
    output: Path = Path("forecasts")
    retention: Span = None

    def wishes(self, record: Observations, rules: Sequence[Rule], *, spread: bool = False) -> dict[str, Any]:
        """For `forecast`: every step, and whatever the rules read. `spread` asks for members in any case."""
        is_grid = kind_of(record) == "grid"
        quantities = ["rain"] if is_grid else ["total", "peak"]
        own = [] if is_grid else [rule.threshold for rule in rules]
        usual = DEFAULT_MEMBERS if is_grid else _STATION_MEMBERS
        return {
            "lead": self.lead,
            "every": step_of(record),
            "variables": [quantity + suffix for quantity in quantities for suffix in SUFFIXES[:3]],
            "thresholds": [*(self.thresholds or DEFAULT_THRESHOLDS[quantities[0]]), *own],
            "members": self.members or (usual if rules or spread else 0),
            "seed": self.seed,
        }


@contextmanager
def told_as(where: object) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except RainaheadError as error:
        raise RainaheadError(f"{where}: {error}") from None


def tables(document: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """Those under [name] or [[name]]."""
    found = document.get(name, [])
    found = found if isinstance(found, list) else [found]
    if not all(isinstance(table, dict) for table in found):
        raise RainaheadError(f"{name} must be a table, with its options on the lines below [{name}].")
    return found


def table(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    if len(found := tables(document, name)) > 1:
        raise RainaheadError(f"There is room for one [{name}] table, not {len(found)}.")
    return found[0] if found else {}


def beside(folder: Path, path: object) -> Path:
    """Paths in the file are relative to the file, wherever cron or systemd starts us."""
    return folder / Path(str(path)).expanduser()


def model_beside(folder: Path, model: str | None) -> str | None:
    return str(beside(folder, model)) if model and (beside(folder, model) / MANIFEST).is_file() else model


def forecast_table(document: Mapping[str, Any], folder: Path) -> ForecastTable:
    with told_as("[forecast]"):
        parsed = ForecastTable.parse(**table(document, "forecast"))
    return parsed.model_copy(
        update={"output": beside(folder, parsed.output), "model": model_beside(folder, parsed.model)}
    )


def rules_of(document: Mapping[str, Any], folder: Path) -> list[Rule]:
    rules: list[Rule] = []
    for number, given in enumerate(tables(document, "alert"), 1):
        with told_as(f"[[alert]] number {number}"):
            options = {key: value for key, value in given.items() if key not in CHANNELS}
            if unknown := [key for key in options if key not in Rule.model_fields]:
                known = ", ".join([*Rule.model_fields, *CHANNELS])
                raise RainaheadError(f"Unknown option {unknown[0]!r}. The options are: {known}.")
            rule = Rule.parse(**options)
            if any(rule.name.casefold() == other.name.casefold() for other in rules):
                raise RainaheadError(f"The name {rule.name!r} is taken. Give each alert its own.")
            rules.append(rule.model_copy(update={"area": rule.area and beside(folder, rule.area)}))
    return rules
