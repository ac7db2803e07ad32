"""What is done to a record before a model sees it. The steps of training are frozen in model.json."""

from datetime import timedelta

from rainahead.runtime.options import Options


class GridModel(Options):
    """The grid model whose nowcasts a station model learned from."""

    name: str
    folder: str | None = None
    checksum: str | None = None
    """Of a user's own weights. A baseline or a shipped model is known by its name."""
    step: timedelta
    history: timedelta
    spans: tuple[int, ...]
    """The minutes ahead over which its rain is summed up."""


class GridInput(Options):
    """What a station model takes from a grid."""

    model: GridModel | None = None
    fields: tuple[str, ...] = ()
    """The grid's variables other than rain."""
    is_research: bool = False
    """The grid is a reanalysis, which does not exist yet at the issue time."""


class InputSteps(Options):
    cleaned: bool = True
    """Whether the training data went through quality control."""
    delays: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """How late a station's variables arrive, like {"pwv": "45min"}."""
    grid: GridInput | None = None
