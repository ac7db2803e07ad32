"""Which station each file is about, and where each station is."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rainahead.formats.options import ReadOptions
from rainahead.formats.station.pace import typical_spacing
from rainahead.formats.station.readings import RAIN_FORMS, Readings
from rainahead.runtime.errors import RainaheadError

_ENDINGS = re.compile(r"(\.[A-Za-z]\w{0,6})+$")
_PLACE_LIMITS = {
    "latitude": (-90, 90),
    "longitude": (-180, 360),
    "height": (-500, 9000),
    "ellipsoidal_height": (-600, 9000),
}


def name_stations(parts: list[Readings], station: str | None) -> list[Readings]:
    """Files that name no station join the one that others name, or else each other, if they can."""
    parts = [_without_unnamed_rows(part) for part in parts]
    unnamed = [part for part in parts if part.stations == [""]]
    names = list(dict.fromkeys(name for part in parts for name in part.stations if name))
    if station is not None:
        return _one_station(parts, names, station)
    if not unnamed:
        return parts
    if len(names) > 1:
        raise RainaheadError(
            f"{unnamed[0].source} names no station, and the other files hold several ({_listed(names)}). "
            "Pick one with --station, or lend its weather to all of them with --weather."
        )
    groups = _sort_into_stations(unnamed)
    if names and len(groups) > 1:
        raise RainaheadError(
            f"{groups[0][0].source} and {groups[1][0].source} hold different data, so they cannot both be "
            f"{names[0]}. Give the station's own file, and neighbours with --weather or --target."
        )
    labels: list[str] = []
    for group in groups:
        label = names[0] if names else _label(group[0].source)
        labels.append(label if label not in labels else f"{label}-{len(labels) + 1}")
    label_of = {id(part): label for group, label in zip(groups, labels, strict=True) for part in group}
    parts = [_renamed(part, label_of[id(part)]) if id(part) in label_of else part for part in parts]
    if len(groups) > 1:
        parts[0].notes.append(
            f"Took the files as separate stations ({_listed(labels)}); --station NAME makes them one."
        )
    elif len(parts) > 1:
        parts[0].notes.append(f"Took {len(parts)} files as one station, {labels[0]}.")
    return parts


def places_of(parts: list[Readings], options: ReadOptions) -> pd.DataFrame:
    """A row for each station, in the order of the files. The options overrule the files."""
    places = pd.concat([part.places for part in parts]).astype(float)
    for name, (low, high) in _PLACE_LIMITS.items():
        places[name] = places[name].where(places[name].between(low, high))
    places = places.groupby(level=0, sort=False).first()
    given = {
        name: value
        for name in ("latitude", "longitude", "height")
        if (value := getattr(options, name)) is not None
    }
    if given and len(places) > 1:
        raise RainaheadError(
            f"--{next(iter(given))} is for one station, "
            f"and the data holds {len(places)} ({_listed(list(places.index))}). "
            "Pick one with --station, or put latitude, longitude and height in columns."
        )
    places = places.assign(**given)
    places["longitude"] = places["longitude"].where(places["longitude"] <= 180, places["longitude"] - 360)
    return places


def separate_records(parts: list[Readings]) -> list[list[Readings]]:
    """Files that share a station stay together; so do stations that log at the same pace."""
    together: list[tuple[set[str], list[Readings]]] = []
    for part in parts:
        stations = set(part.stations)
        met = [group for group in together if group[0] & stations]
        together = [group for group in together if not group[0] & stations]
        together.append((stations.union(*(s for s, _ in met)), [*(p for _, ps in met for p in ps), part]))
    if len(together) == 1:
        return [parts]
    by_pace: dict[frozenset, list[Readings]] = {}
    for _, group in together:
        by_pace.setdefault(frozenset(map(_pace, group)), []).extend(group)
    return list(by_pace.values())


def _one_station(parts: list[Readings], names: list[str], station: str) -> list[Readings]:
    match = (
        station if station in names else next((n for n in names if n.casefold() == station.casefold()), None)
    )
    if match is None and any(len(part.stations) > 1 for part in parts):
        raise RainaheadError(f"There is no station {station!r} in the data. It holds: {_listed(names)}.")
    if match is None:
        return [_renamed(part, station) for part in parts]
    kept = []
    for part in parts:
        if match in part.stations:
            part = _only(part, [match])
        if part.stations in ([match], [""]):
            kept.append(_renamed(part, match))
    return kept


def _without_unnamed_rows(part: Readings) -> Readings:
    if "" not in part.stations or len(part.stations) == 1:
        return part
    part.notes.append(f"Dropped {(part.rows['station'] == '').sum()} rows that name no station.")
    return _only(part, [name for name in part.stations if name])


def _only(part: Readings, names: list[str]) -> Readings:
    rows = part.rows.assign(station=part.rows["station"].cat.set_categories(names)).dropna(subset="station")
    return replace(part, rows=rows, places=part.places.loc[names])


def _renamed(part: Readings, name: str) -> Readings:
    rows = part.rows.assign(station=part.rows["station"].cat.rename_categories([name]))
    return replace(part, rows=rows, places=part.places.set_axis([name]))


def _sort_into_stations(parts: list[Readings]) -> list[list[Readings]]:
    if len(parts) == 1:
        return [parts]
    paces = {id(part): _pace(part) for part in parts}
    spans = {id(part): (part.rows["time"].min(), part.rows["time"].max()) for part in parts}

    def clash(one: Readings, other: Readings) -> bool:
        if not ((one.has_rain and other.has_rain) or set(one.variables) == set(other.variables)):
            return False
        if paces[id(one)] != paces[id(other)] and _letters(one.source) != _letters(other.source):
            return True
        (first, last), (other_first, other_last) = spans[id(one)], spans[id(other)]
        return first < other_last and other_first < last and _disagree(one, other)

    if not any(clash(one, other) for n, one in enumerate(parts) for other in parts[max(n - 50, 0) : n]):
        return [parts]
    groups: list[list[Readings]] = []
    for part in parts:
        alike = (group for group in groups if _family(group[0].source) == _family(part.source))
        if group := next((group for group in alike if not any(clash(part, other) for other in group)), None):
            group.append(part)
        else:
            groups.append([part])
    return groups


def _disagree(one: Readings, other: Readings) -> bool:
    """Over the same period. Two exports of one station give the same numbers at the same stamps."""
    names = [name for name in one.variables if name in other.variables]
    both = (
        one.rows[["time", *names]]
        .drop_duplicates("time")
        .merge(other.rows[["time", *names]], on="time", suffixes=("", "'"))
    )
    if both.empty or not names:
        return bool(names) and _letters(one.source) != _letters(other.source)
    for name in names:
        ours, theirs = both[[name, f"{name}'"]].dropna().to_numpy().T
        telling = (ours != 0) | (theirs != 0) if name in RAIN_FORMS else np.ones(len(ours), bool)
        if 2 * (~np.isclose(ours, theirs, rtol=1e-5))[telling].sum() > telling.sum():
            return True
    return False


def _pace(part: Readings) -> int:
    own = part.rows["station"].cat.codes.to_numpy() == 0
    return typical_spacing(np.unique(part.rows["time"].to_numpy()[own][:5000]).view(np.int64))


def _label(source: str) -> str:
    return "station" if source.startswith("The Data") else _ENDINGS.sub("", source) or source


def _letters(source: str) -> str:
    return re.sub(r"[\W\d_]", "", _label(source)).lower()


def _family(source: str) -> str:
    """A file's name without its date."""
    return re.sub(r"(19|20)\d\d([-_.]?\d\d){0,4}", "", _label(source)).lower()


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (" ..." if len(names) > 12 else "")
