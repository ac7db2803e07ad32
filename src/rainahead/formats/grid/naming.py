"""Which variable is the rain, and what the others are called here."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rainahead.data.units import rain_units
from rainahead.data.variables import VARIABLES
from rainahead.formats.grid.layer import QUALITY, Layer, is_of_a_model
from rainahead.formats.grid.statements import with_options
from rainahead.formats.input_file import NoRainError
from rainahead.formats.options import ReadOptions
from rainahead.runtime.errors import RainaheadError

_PLAIN_RAIN = VARIABLES["rain"].grid_names
# Best first: a rate; reflectivity, which is as fresh; then totals, which often span an hour.
_RAIN_NAMES = (
    *_PLAIN_RAIN,
    "rate",
    "preciprate",
    "tot_prec",
    "precipitation_amount_acc",
    "dbzh",
    "acrr",
    "dbz",
    "dbzv",
    "th",
)
_SOUNDS_LIKE_RAIN = re.compile(r"rain|prec|prcp|qpe|tprate|mtpr|^prate$|^pr$|^rr$")
_NOT_RAIN = re.compile(r"convective|large_scale|error|quality|flag|type|prob|count|index|terrain|grain|drain")
ON_GRIDS = {name: known for name, known in VARIABLES.items() if known.grid_names and name != "rain"}
_BY_STANDARD_NAME = {name: ours for ours, known in ON_GRIDS.items() for name in known.standard_names}
_BY_NAME = _BY_STANDARD_NAME | {
    name: ours for ours, known in ON_GRIDS.items() for name in (ours, *known.grid_names, *(known.era5 or ()))
}
_RESERVED = ("rain", "time", "y", "x", "crs")


def name_variables(layers: Sequence[Layer], options: ReadOptions, notes: list[str]) -> dict[str, list[Layer]]:
    """The layers under our names, the rain first. What is left out goes into `notes`."""
    rain, rivals = choose_rain(layers, options)
    if refused := next((layer for layer in rain if layer.refusal), None):
        raise RainaheadError(
            f"{refused.label}: {refused.name} {refused.refusal}. Select one map a stamp first."
        )
    if rivals:
        notes.append(f"Read {rain[0].name}, and left out {_names(rivals)}. Choose with --variable.")
    if rain and not options.variable and _rank(rain[0]) is None:
        notes.append(f"Took {rain[0].name}, the only variable, for the rain.")
    if any(0 in layer.packing.missing and not layer.packing.offset for layer in rain):
        notes.append(f"{rain[0].name} declares 0 as missing, so its dry cells count as not seen.")
    taken = {id(layer) for layer in (*rain, *rivals)}
    of_rivals = {layer.label for layer in rivals} - {layer.label for layer in rain}
    rest = [
        layer
        for layer in layers
        if id(layer) not in taken and not (layer.name == QUALITY and layer.label in of_rivals)
    ]
    notes += dict.fromkeys(f"Left out {one.name}, which {one.refusal}." for one in rest if one.refusal)
    rest = [layer for layer in rest if not layer.refusal]
    named: dict[str, list[Layer]] = defaultdict(list)
    if rain:
        # A model's interval is known, and held against the option, once its totals are steps.
        early = options.model_copy(update={"interval": None}) if is_of_a_model(rain) else options
        named["rain"] = [with_options(layer, early, notes) for layer in rain]
    claimed = {_BY_NAME.get(layer.name.lower()) for layer in rest}
    for layer in rest:
        named[_our_name(layer, rest, claimed)].append(layer)
    if not rain and not set(named) & set(ON_GRIDS):
        raise NoRainError(
            f"{layers[0].label}: none of its variables ({_names(layers)}) is known to be rain. "
            "Name it with --variable."
        )
    return named


def _our_name(layer: Layer, rest: list[Layer], claimed: set[str | None]) -> str:
    if layer.prepared_attrs is not None and layer.name != "rain":
        return layer.name
    standard = layer.standard_name or ""
    if "sea_level" in standard:
        return "sea_level_pressure" if layer.name.lower() in _BY_NAME else layer.name
    if ours := _BY_NAME.get(layer.name.lower()):
        return ours
    ours = _BY_STANDARD_NAME.get(standard)
    if (
        ours
        and ours not in claimed
        and all(o.name == layer.name for o in rest if o.standard_name == standard)
    ):
        return ours
    return f"{layer.name}_in_file" if layer.name in _RESERVED else layer.name.replace("/", "_")


def choose_rain(layers: Sequence[Layer], options: ReadOptions) -> tuple[list[Layer], list[Layer]]:
    """The rain, and the other radar quantities that could have been it."""
    if options.variable:
        chosen = [layer for layer in layers if layer.name == options.variable] or [
            layer for layer in layers if layer.name.lower() == options.variable.strip().lower()
        ]
        if not chosen:
            raise NoRainError(
                f"{layers[0].label}: there is no variable {options.variable!r}. It holds {_names(layers)}."
            )
    else:
        chosen = _best_across_files(_best_in_each_file(layers)) or _the_only_one(layers, options)
    names = {layer.name for layer in chosen}
    with_rain = {layer.label for layer in chosen}
    rivals = [
        layer
        for layer in layers
        if layer.name not in names
        and _rank(layer) is not None
        and (layer.label not in with_rain or layer.format == "ODIM HDF5")
    ]
    return chosen, rivals


def _best_in_each_file(layers: Sequence[Layer]) -> list[Layer]:
    by_file = defaultdict(list)
    for layer in layers:
        if (rank := _rank(layer)) is not None:
            by_file[layer.label].append(((rank, bool(layer.refusal)), layer))
    best = []
    for label, ranked in by_file.items():
        lowest = min(rank for rank, _ in ranked)
        own = [layer for rank, layer in ranked if rank == lowest]
        if len({layer.name for layer in own}) > 1:
            raise RainaheadError(f"{label}: any of {_names(own)} may be the rain. Choose with --variable.")
        best += own
    return best


def _best_across_files(candidates: list[Layer]) -> list[Layer]:
    if len({layer.name for layer in candidates}) < 2:
        return candidates
    ranks = np.array([max(_rank(layer) or 0, len(_PLAIN_RAIN) - 1) for layer in candidates])
    chosen = [layer for layer, rank in zip(candidates, ranks, strict=True) if rank == ranks.min()]
    is_tie = ranks.min() >= len(_RAIN_NAMES) and len({layer.name for layer in chosen}) > 1
    # The usual favourite must not be an old run lying beside fresh files of another quantity.
    if is_tie or _newest(candidates) - _newest(chosen) > np.timedelta64(30, "m"):
        examples = ", ".join(
            f"{name} in {label}" for name, label in {c.name: c.label for c in candidates}.items()
        )
        raise RainaheadError(f"The files hold several quantities: {examples}. Choose with --variable.")
    return chosen


def _the_only_one(layers: Sequence[Layer], options: ReadOptions) -> list[Layer]:
    usable = [layer for layer in layers if not layer.refusal]
    if len({layer.name for layer in usable}) != 1 or usable[0].name.lower() in _BY_NAME:
        return []
    # Snow depth and ozone have the units of an amount too.
    is_open = options.units or not usable[0].units or usable[0].format not in ("NetCDF", "Zarr", "GRIB")
    return usable if is_open else []


def _newest(layers: list[Layer]) -> np.datetime64:
    return np.fmax.reduce(np.concatenate([layer.times for layer in layers]), initial=np.datetime64("NaT"))


def _rank(layer: Layer) -> int | None:
    return _rank_of(layer.name.lower(), layer.standard_name or "", layer.units or "")


@lru_cache(maxsize=1024)
def _rank_of(name: str, standard_name: str, units: str) -> int | None:
    """Lower for a likelier rain variable; None for one that is not."""
    meaning = rain_units(units)
    if name in _RAIN_NAMES and (meaning or not units or name in _PLAIN_RAIN):
        return _RAIN_NAMES.index(name)
    if _NOT_RAIN.search(name):
        return None
    sounds_so = bool(_SOUNDS_LIKE_RAIN.search(name))
    kind = meaning and meaning.kind
    evidence = (
        standard_name in VARIABLES["rain"].standard_names,
        (sounds_so and meaning) or (kind == "rate" and units.lower().startswith("mm")),
        kind == "reflectivity",
        sounds_so,
    )
    return next((len(_RAIN_NAMES) + rank for rank, holds in enumerate(evidence) if holds), None)


def _names(layers: Sequence[Layer]) -> str:
    return ", ".join(dict.fromkeys(layer.name for layer in layers))
