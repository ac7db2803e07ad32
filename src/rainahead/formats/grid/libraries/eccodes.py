"""ecCodes. Messages are read one by one, so totals and instant values of one file come out side by side."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from rainahead.formats.grid.libraries.grib_messages import messages, one_field_each
from rainahead.runtime.errors import import_extra
from rainahead.runtime.isolation import allow_time

MISSING = 2.0**127
# What tells one quantity from another, as plain numbers: ecCodes' names take far longer to look up.
_QUANTITY = {
    1: ("table2Version", "indicatorOfParameter", "indicatorOfTypeOfLevel", "level"),
    2: ("discipline", "parameterCategory", "parameterNumber", "typeOfFirstFixedSurface", "level"),
}
_TEXTS = ("cfVarName", "units", "centre", "marsClass", "marsStream", "marsType", "gridType")
_NUMBERS = (
    *("edition", "generatingProcessIdentifier", "typeOfGeneratingProcess", "derivedForecast"),
    *("Ni", "Nj", "numberOfDataPoints", "numberOfValues"),
    *("iScansNegatively", "jScansPositively", "jPointsAreConsecutive", "alternativeRowScanning"),
    *(f"{axis}itudeOf{end}GridPointInDegrees" for axis in ("lat", "long") for end in ("First", "Last")),
)
_OF_PROJECTIONS = (
    *("DxInMetres", "DyInMetres", "DiInMetres", "DjInMetres"),
    *("xDirectionGridLengthInMillimetres", "yDirectionGridLengthInMillimetres"),
    *("latitudeOfSouthernPoleInDegrees", "longitudeOfSouthernPoleInDegrees", "angleOfRotationInDegrees"),
)


class Kind(NamedTuple):
    """What the maps of one series have in common."""

    quantity: tuple[int, ...]
    template: int | None
    step_type: str
    member: int | None
    version: str | None
    grid: str


class Field(NamedTuple):
    place: tuple[int, int, int]
    """The offset and length of its message, and its number there."""
    issued: str
    valid: str
    minutes: int
    """Its span; 0 for an instant."""


@dataclass
class Fields:
    keys: dict[str, Any]
    """Of the first, as far as it has them."""
    all: list[Field] = field(default_factory=list)


def open_file(path: Path) -> IO[bytes]:
    return path.open("rb", buffering=0)


def contents(stream: IO[bytes]) -> dict[Kind, Fields]:
    found: dict[Kind, Fields] = {}
    for offset, data in messages(stream):
        for number, single in enumerate(one_field_each(data)):
            allow_time(len(single))
            with _decoded(single) as message:
                if (kind := _kind(message, data[7])) not in found:
                    found[kind] = Fields(_keys(message))
                minutes = 0 if kind.step_type == "instant" else _minutes(message, data[7])
                stamps = (_stamp(message, which) for which in ("data", "validity"))
                found[kind].all.append(
                    Field((offset, len(data), number), next(stamps), next(stamps), minutes)
                )
    return found


def maps(stream: IO[bytes], places: list, shape: tuple[int, int], rows: slice, columns: slice) -> np.ndarray:
    stored = np.empty((len(places), rows.stop - rows.start, columns.stop - columns.start), np.float32)
    for part, (offset, length, number) in zip(stored, places, strict=True):
        allow_time(4 * shape[0] * shape[1])
        stream.seek(offset)
        with _decoded(one_field_each(stream.read(length))[number]) as message:
            _codes().codes_set_double(message, "missingValue", MISSING)
            if _codes().codes_get_size(message, "values") != shape[0] * shape[1]:
                raise ValueError("its values do not fill its grid")
            part[...] = _codes().codes_get_double_array(message, "values").reshape(shape)[rows, columns]
    return stored


@cache
def _codes() -> Any:
    return import_extra("eccodes", extra="grib", purpose="Reading GRIB")


@contextmanager
def _decoded(data: bytes) -> Iterator[int]:
    message = _codes().codes_new_from_message(data)
    try:
        yield message
    finally:
        _codes().codes_release(message)


def _optional(message: int, kind: type, key: str) -> Any:
    return _codes().codes_get(message, key, kind) if _codes().codes_is_defined(message, key) else None


def _kind(message: int, edition: int) -> Kind:
    number, text = partial(_codes().codes_get_long, message), partial(_codes().codes_get_string, message)
    return Kind(
        tuple(map(number, _QUANTITY[edition])),
        number("productDefinitionTemplateNumber") if edition == 2 else None,
        text("stepType"),
        _optional(message, int, "perturbationNumber"),
        _optional(message, str, "expver"),
        text("md5GridSection"),
    )


def _keys(message: int) -> dict[str, Any]:
    keys = {key: _optional(message, str, key) for key in _TEXTS}
    numbers = _NUMBERS if keys["gridType"] == "regular_ll" else _NUMBERS + _OF_PROJECTIONS
    keys |= {key: _optional(message, float, key) for key in numbers}
    if keys["gridType"] in ("lambert", "polar_stereographic", "mercator", "lambert_azimuthal_equal_area"):
        keys["projString"] = _optional(message, str, "projString")
    return {key: value for key, value in keys.items() if value is not None}


def _stamp(message: int, which: str) -> str:
    day, clock = (_codes().codes_get_long(message, which + part) for part in ("Date", "Time"))
    return f"{day:08}T{clock:04}"


def _minutes(message: int, edition: int) -> int:
    if edition == 2:
        _codes().codes_set(message, "stepUnits", "m")
    unit, start, end = (
        _codes().codes_get_long(message, key) for key in ("stepUnits", "startStep", "endStep")
    )
    return max(0, end - start) * (1 if unit == 0 else 60)
