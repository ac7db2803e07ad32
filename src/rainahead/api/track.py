"""`rainahead.track`"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from rainahead.data.geometry import projection_of
from rainahead.data.observations import step_of
from rainahead.formats.places.reading import PlacesLike, check_places, file_in, read_places
from rainahead.formats.reading import Source, origins_of
from rainahead.inputs.cleaning import with_findings
from rainahead.inputs.keywords import ReadKeywords, lists_read_keywords
from rainahead.inputs.options import InputOptions
from rainahead.inputs.stage import InputStage
from rainahead.physics.reflectivity import MARSHALL_PALMER, rain_rate_mmh
from rainahead.products.tracks.files import NOT_PLACED, TRACKS, write_csv, write_geojson
from rainahead.products.tracks.table import CellOptions, cell_table, check_trackable, parse_lead
from rainahead.report.own_files import PICTURE
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.outputs import PathLike, check_output, whole_output
from rainahead.runtime.times import HOUR, Duration, Instant, parse_duration, parse_instant

_KINDS = {".geojson": TRACKS, ".csv": TRACKS, ".png": PICTURE, ".pdf": PICTURE, ".svg": PICTURE}
_USUAL_FRAMES = 24  # an hour of most radars, and what cleaning looks back on
_THRESHOLD = re.compile(r"\s*(\d+(?:\.\d*)?)\s*(mm\s*/\s*h|dbz)\s*", re.IGNORECASE)


@lists_read_keywords
def track(
    observations: Source,
    *,
    at: Instant | None = None,
    lead: Duration | None = None,
    every: Duration | None = None,
    history: Duration | None = None,
    threshold: float | str | None = None,
    min_area: float | None = None,
    places: PlacesLike | None = None,
    output: PathLike | Sequence[PathLike] | None = None,
    **reading: Unpack[ReadKeywords],
) -> pd.DataFrame:
    """Find the storm cells in radar, follow them, and say where each is going. Nothing after `at` is used.

    Args:
        observations: Radar, as `read` takes it, with a step of 30 minutes or less.
        at: The issue time in UTC. By default, the newest stamp.
        lead: How far ahead: 60 minutes by default, and 2 hours at most.
        every: The spacing of the expected positions. By default, the radar's step.
        history: How far back cells are followed. By default one hour, or since `start` if that is given.
        threshold: The least rate in a cell, in mm/h or like "45dBZ". By default, 10 mm/h.
        min_area: The least area of a cell, in km2. By default, 10.
        places: Points, towns or polygons, as `forecast` takes them. They add the rows of arrivals.
        output: A .geojson, .csv, .png, .pdf or .svg file to write, or a list of them.
        **reading: Options of `read`. With `bbox` the table has the cells that were in that box or may reach
            it.

    Returns:
        A DataFrame with rows of three kinds. `observed` is a cell in a frame, with its centre, `area_km2`,
        `peak_mmh`, `speed_kmh`, `toward_deg` and `trend`. `expected` is its centre at a lead, with the
        radius `cone_km` that holds 80% of such positions. `arrival` is a `place` that it may reach. Cell 1
        brings the most rain at the issue time. `attrs["notes"]` says, one to a line, what was assumed.

    Examples:
        >>> cells = rainahead.track("sample-radar.nc", at="2018-05-16T14:00", lead="30min", every="15min")
        >>> cells.query("cell == 1 and kind == 'expected'")["lead_min"].tolist()
        [15.0, 30.0]
    """
    source: Source = list(observations) if isinstance(observations, Iterator) else observations
    stage, span = InputStage(InputOptions.parse(**reading)), parse_lead(lead)
    options = CellOptions.parse(threshold=_in_mmh(threshold, stage.options.zr), min_area=min_area)
    paths = [output] if isinstance(output, str | os.PathLike) else list(output or ())
    for path in paths:
        if _suffix(path) not in _KINDS:
            raise RainaheadError(
                f"Cannot tell the format of {path}. End its name in one of: {', '.join(_KINDS)}."
            )
        check_output(path, _KINDS[_suffix(path)], inputs=[*origins_of(source), *_files_in(places)])
    places = None if places is None else check_places(places)
    until = None if at is None else parse_instant(at, name="at")
    back = HOUR if history is None else parse_duration(history, name="history")

    record = stage.read(source, until=until, frames=_USUAL_FRAMES)
    check_trackable(record)
    if ".geojson" in map(_suffix, paths) and projection_of(record) is None:
        raise RainaheadError(NOT_PLACED)
    newest, step = record.indexes["time"][-1], step_of(record)
    issue_time = newest if until is None else until - (until - newest) % step
    if history is None and stage.options.start is not None:
        back = newest - stage.options.start
    back = max(back, step)
    record = stage.with_history(record, source, until=until, frames=back // step + 1, held=_USUAL_FRAMES)
    wanted = record.isel(stage.cells_wanted(record))
    named = None if places is None else read_places(places, record)
    record = stage.clean(stage.with_margin(record, span)).sel(time=slice(newest - back, None))
    record = with_findings(record, looks_at_all=True)
    table = cell_table(
        record,
        issue_time=issue_time,
        lead=span,
        every=every,
        options=options,
        places=named,
        wanted=wanted if stage.options.bbox else None,
    )

    for path in paths:
        if _KINDS[_suffix(path)] is PICTURE:
            from rainahead.report.choices import Choices
            from rainahead.report.drawing import write_picture

            write_picture(
                table, path, Choices(observations=record.isel(stage.cells_wanted(record)), places=named)
            )
        else:
            with whole_output(path, TRACKS) as temporary:
                (write_csv if _suffix(path) == ".csv" else write_geojson)(table, temporary)
    return table


def _suffix(path: PathLike) -> str:
    return Path(path).suffix.lower()


def _files_in(places: PlacesLike | None) -> list[Path]:
    given = places if isinstance(places, list | tuple) else [places]
    named = (file_in(os.fspath(one)) for one in given if isinstance(one, str | os.PathLike))
    return [found[0] for found in named if found]


def _in_mmh(threshold: float | str | None, zr: tuple[float, float] | None) -> float | str | None:
    """Text without a known unit is left for `CellOptions` to read or refuse."""
    if not isinstance(threshold, str) or not (match := _THRESHOLD.fullmatch(threshold)):
        return threshold
    if match[2].lower() != "dbz":
        return float(match[1])
    return float(rain_rate_mmh(np.array([float(match[1])]), zr or MARSHALL_PALMER)[0])
