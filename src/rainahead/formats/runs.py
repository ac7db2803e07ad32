"""A weather model's files as separate runs, for blending."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from rainahead.data.observations import REFERENCE_TIME, Observations
from rainahead.formats.gathering import Gatherer
from rainahead.formats.grid.assembly import assemble
from rainahead.formats.grid.layer import Layer
from rainahead.formats.grid.naming import choose_rain
from rainahead.formats.grid.run_totals import by_run
from rainahead.formats.input_file import errors_naming
from rainahead.formats.listing import list_files
from rainahead.formats.objects import object_layers
from rainahead.formats.options import ReadOptions
from rainahead.formats.period import Period
from rainahead.formats.probing import Found
from rainahead.formats.reading import Source, paths_and_objects
from rainahead.runtime.errors import RainaheadError

Headers = dict[tuple[str, int, int], Found]
"""What was found in each file, by its path, size and time of change."""


@dataclass(frozen=True, eq=False)
class Run:
    reference_time: pd.Timestamp
    notes: tuple[str, ...]
    """On the files that were passed over."""
    _layers: Sequence[Layer] = field(repr=False)
    _options: ReadOptions = field(repr=False)

    @cached_property
    def members(self) -> list[Observations]:
        """A record of `rain` for each member, by number; one for a deterministic run. Values load when used.

        A run that is still arriving is as long as its files reach, and members may differ in that.
        """
        by_member = defaultdict(list)
        for layer in self._layers:
            by_member[layer.member or 0].append(layer)
        return [
            assemble(by_member[number], self._options, Period(), self.notes).assign_coords(
                {REFERENCE_TIME: self.reference_time.as_unit("ns")}
            )
            for number in sorted(by_member)
        ]


def read_runs(
    source: Source, options: ReadOptions | None = None, *, headers: Headers | None = None
) -> list[Run]:
    """The runs in files or xarray objects, oldest first. A file that cannot be read costs only itself.

    A caller that looks again and again passes the same `headers`, and only new files are opened.
    """
    options = options or ReadOptions.parse()
    paths, objects = paths_and_objects(source)
    found = _in_files(list_files(paths) if paths else [], options, {} if headers is None else headers)
    layers = found.layers + [
        layer for item in objects if isinstance(item, xr.Dataset) for layer in object_layers(item, options)
    ]
    runs = by_run(choose_rain(layers, options)[0] if layers else [])
    if undated := runs.pop(None, []):
        found.passed_over.insert(
            0, f"{undated[0].label}: it does not say when its run began. Give it a {REFERENCE_TIME}."
        )
    if not runs:
        label = layers[0].label if layers else ", ".join(paths[:1]) or "The data"
        raise RainaheadError(
            found.passed_over[0] if found.passed_over else f"{label} holds no rain of a weather model."
        )
    notes = tuple(f"Passed over {reason}" for reason in found.passed_over[:3])
    ordered = sorted((pd.Timestamp(issued), own) for issued, own in runs.items())
    return [Run(issued, notes, own, options) for issued, own in ordered]


def _in_files(names: list[str], options: ReadOptions, headers: Headers) -> Found:
    found, gatherer, known = Found(), Gatherer(options, Period()), dict(headers)
    headers.clear()
    for name in names:
        try:
            with errors_naming(name):
                status = Path(name).stat()
            key = (name, status.st_size, status.st_mtime_ns)
            headers[key] = known.get(key) or gatherer.gather([name])
            found += headers[key]
        except RainaheadError as error:
            found.passed_over.append(error.args[0])
    return found
