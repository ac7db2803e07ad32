"""Orbits and clocks in the layouts that RTKLIB reads whole, and checks that they serve the observations.

RTKLIB skips what it cannot read or use, and then solves with the rest, without a word.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from rainahead.runtime.errors import RainaheadError

SYSTEM_NAMES = {"G": "GPS", "R": "GLONASS", "E": "Galileo", "C": "BeiDou"}
# How far from its nearest record RTKLIB still uses a product.
_REACH = {
    "orbits": np.timedelta64(15, "m"),
    "clocks": np.timedelta64(15, "m"),
    "navigation": np.timedelta64(4, "h"),
    "Earth rotation parameters": np.timedelta64(7, "D"),
}
# These keep within nanoseconds of GPS time. Old orbit files have a placeholder.
_GPS_TIMES = ("GPS", "GAL", "QZS", "IRN", "ccc", "")
_SP3_ROWS, _SP3_COLUMNS = 5, 17
_SP3_FIELD = re.compile(r" *[-+]?\d*\.\d+")
_SP3_ABSENT = f"{0:14.6f}" * 3 + " 999999.999999"
_EPOCH = r"\d{4}(?: +\d\d?){4} +\d\d?\.\d*"
_CLOCK_VALUE = r"[-+]?\d*\.\d+[EeDd][-+]\d\d"
# The minute of an epoch or a record, in RINEX 3 and later, and in RINEX 2.
_MINUTES = {
    "obs": (rb"\n> (\d{4}(?: [ \d]\d){4})", rb"\n ([ \d]\d(?: [ \d]\d){4}) [ \d]\d\.\d{7}  [01]"),
    "nav": (rb"\n[A-Z][ \d]\d (\d{4}(?: [ \d]\d){4})", rb"\n[ \d]\d ([ \d]\d(?: [ \d]\d){4}) [ \d]\d\.\d"),
}


@dataclass(frozen=True)
class PlainProduct:
    """One orbit or clock file, rewritten."""

    texts: list[str]
    """The files that take its place."""
    epochs: dict[str, np.ndarray]
    """When it has records, by the letter of each satellite system."""


def plain_orbits(text: str, systems: Sequence[str]) -> PlainProduct:
    """SP3 of any version as SP3-c: a header of 22 lines, at most 85 satellites, and each at each epoch."""
    header, *blocks = text.partition("\nEOF")[0].split("\n*")
    scale = next((line[9:12].strip() for line in header.split("\n") if line.startswith("%c")), "")
    _check_time_system(scale, (*_GPS_TIMES, "UTC"))
    bases = next((line for line in header.split("\n") if line.startswith("%f")), "%f")
    records: dict[datetime, dict[str, str]] = {}
    for block in blocks:
        epoch, *lines = block.split("\n")
        positions = dict(_position(line) for line in lines if line.startswith("P"))
        if wanted := {satellite: line for satellite, line in positions.items() if satellite[0] in systems}:
            records.setdefault(_time(epoch), {}).update(wanted)
    satellites = sorted({satellite for positions in records.values() for satellite in positions})
    _check_any(satellites, "orbits", systems)
    most = _SP3_ROWS * _SP3_COLUMNS
    return PlainProduct(
        # RTKLIB joins files that share their epochs.
        [_sp3(records, satellites[at : at + most], scale, bases) for at in range(0, len(satellites), most)],
        _by_system({(satellite[0], time) for time, positions in records.items() for satellite in positions}),
    )


def _position(line: str) -> tuple[str, str]:
    """A satellite, and the rest of its line. The oldest files give GPS no letter."""
    fields = [line[at : at + 14] for at in (4, 18, 32, 46)]
    if not fields[3].strip():
        fields.pop()  # the clock may be left out
    is_whole = all(len(field) == 14 and _SP3_FIELD.fullmatch(field) for field in fields)
    if not (is_whole and re.match(r"P[ A-Z][ \d]\d", line)):
        raise _damaged(line)
    return f"{line[1].strip() or 'G'}{int(line[2:4]):02}", line[4:80]


def _sp3(records: Mapping[datetime, Mapping[str, str]], satellites: list[str], scale: str, bases: str) -> str:
    names = "".join(satellites).ljust(3 * _SP3_ROWS * _SP3_COLUMNS).replace("   ", "  0")
    rows = re.findall("..." * _SP3_COLUMNS, names)
    lines = [
        f"#cP{_stamp(min(records), decimals=8)} {len(records):7}",
        "##",
        f"+   {len(satellites):2}   {rows[0]}",
        *(f"+        {row}" for row in rows[1:]),
        *["++       " + "  0" * _SP3_COLUMNS] * _SP3_ROWS,
        f"%c M  cc {'UTC' if scale == 'UTC' else 'GPS'}",
        *("%c", bases[:60], "%f", "%i", "%i", "/*", "/*", "/*", "/*"),
    ]
    for time, positions in records.items():
        lines.append(f"*  {_stamp(time, decimals=8)}")
        lines += [f"P{satellite}{positions.get(satellite, _SP3_ABSENT)}" for satellite in satellites]
    return "\n".join([*lines, "EOF\n"])


def plain_clocks(text: str, systems: Sequence[str]) -> PlainProduct:
    """The satellites' clocks as RINEX clock 3.00. In 3.04, labels and values stand five columns further."""
    header, _, body = text.partition("END OF HEADER")
    scale = re.search(r"(?m)^ {0,9}(\w+) +TIME SYSTEM ID", header)
    _check_time_system(scale[1] if scale else "", _GPS_TIMES)
    start = rf"\nAS +(?=[{''.join(systems)}])"
    whole = rf"(.)([ \d]\d) +({_EPOCH}) +[1-6] +({_CLOCK_VALUE}) *({_CLOCK_VALUE})? *(?=\n|\Z)"
    records = re.findall(rf"{start}(?:{whole}|(.*))", body)
    if damaged := next((record[-1] for record in records if record[-1]), None):
        raise _damaged(f"AS {damaged}")
    _check_any(records, "satellite clocks", systems)
    present = {(record[0], record[2]) for record in records}
    times = {epoch: _time(epoch) for epoch in {epoch for _, epoch in present}}
    stamps = {epoch: _stamp(time, decimals=6) for epoch, time in times.items()}
    lines = [f"{'     3.00           CLOCK DATA          M':60}RINEX VERSION / TYPE", f"{'':60}END OF HEADER"]
    lines += [
        f"AS {system}{int(number):02}  {stamps[epoch]}  2   {_clock_field(bias)} {_clock_field(sigma)}"
        for system, number, epoch, bias, sigma, _ in records
    ]
    epochs = _by_system((system, times[epoch]) for system, epoch in present)
    return PlainProduct(["\n".join([*lines, ""])], epochs)


def _clock_field(value: str) -> str:
    return value.rjust(19) if len(value) <= 19 else f"{float(value.upper().replace('D', 'E')):19.12E}"


def rinex_minutes(content: bytes, kind: str) -> np.ndarray:
    """The minutes in which a RINEX file of the kind "obs" or "nav" has records."""
    is_version_2 = content.lstrip(b" ").startswith(b"2")
    times = []
    for found in set(re.findall(_MINUTES[kind][is_version_2], content)):
        year, *rest = map(int, found.split())
        if is_version_2:
            year += 2000 if year < 80 else 1900
        try:
            times.append(datetime(year, *rest))  # type: ignore[arg-type]
        except ValueError:  # RTKLIB passes over such a record, too
            continue
    return _joined([times])


def erp_days(content: bytes) -> np.ndarray:
    """The days of a file of Earth rotation parameters, whose rows start with a modified Julian date."""
    days = [int(day) for day in re.findall(rb"(?m)^ *(\d{5})\.\d+ ", content)]
    return np.datetime64("1858-11-17") + np.array(days, "timedelta64[D]")


def check_reach(what: str, epochs: Iterable[np.ndarray], observed: Iterable[np.ndarray]) -> None:
    """Refuse a product, given as its epochs, that leaves some of the observations without."""
    known, minutes = _joined(epochs), _joined(observed)
    if (beyond := minutes[~_is_near(minutes, known, _REACH[what])]).size:
        raise RainaheadError(
            f"The observations of {_period(beyond)} have no {what}: those given are of {_period(known)}. "
            f"Give {what} for all of the observations with --products, or leave those observations out."
        )


def check_products(
    what: str,
    files: Mapping[str, Mapping[str, np.ndarray]],
    observed: list[np.ndarray],
    systems: Sequence[str],
) -> list[str]:
    """Refuse "orbits" or "clocks", given as each file's epochs, that RTKLIB would not use. Gives notes."""
    every = [times for epochs in files.values() for times in epochs.values()]
    check_reach(what, every, observed)
    minutes, known = _joined(observed), _joined(every)
    needed = known[_is_near(known, minutes, _REACH[what])]
    # RTKLIB has one list of epochs for all files, and uses a satellite only between neighbours in that list.
    sparse = [
        system
        for system in systems
        if np.isin(needed, _joined(epochs.get(system, []) for epochs in files.values())).mean() < 2 / 3
    ]
    for name, epochs in files.items():
        if set(epochs) <= set(sparse) and np.isin(_joined(epochs.values()), needed).any():
            raise RainaheadError(
                f"{name}: RTKLIB would pass over it, since the other {what} have epochs that it lacks. "
                f"Give {what} of one spacing and period, or leave it out."
            )
    if sparse:
        return [f"The {what} lack {_names(sparse)} at many or all epochs, where RTKLIB solves without."]
    return []


def _is_near(times: np.ndarray, others: np.ndarray, reach: np.timedelta64) -> np.ndarray:
    return np.searchsorted(others, times + reach, "right") > np.searchsorted(others, times - reach)


def _joined(groups: Iterable[Sequence[datetime] | np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.asarray(times, "datetime64[s]") for times in groups]))


def _by_system(present: Iterable[tuple[str, datetime]]) -> dict[str, np.ndarray]:
    times: dict[str, list[datetime]] = {}
    for system, time in present:
        times.setdefault(system, []).append(time)
    return {system: _joined([some]) for system, some in times.items()}


def _time(epoch: str) -> datetime:
    try:
        year, month, day, hour, minute, seconds = epoch.split()[:6]
        start = datetime(int(year), int(month), int(day), int(hour), int(minute))
        return start + timedelta(seconds=float(seconds))
    except (ValueError, OverflowError):
        raise _damaged(epoch) from None


def _stamp(time: datetime, *, decimals: int) -> str:
    seconds = f"{time.second + time.microsecond / 1e6:{decimals + 3}.{decimals}f}"
    return f"{time.year:4}{time.month:3}{time.day:3}{time.hour:3}{time.minute:3} {seconds}"


def _period(times: np.ndarray) -> str:
    return " to ".join(np.datetime_as_string(times[[0, -1]], "m")) if times.size else "no time at all"


def _names(systems: Iterable[str]) -> str:
    return ", ".join(name for system, name in SYSTEM_NAMES.items() if system in systems)


def _check_time_system(scale: str, known: Sequence[str]) -> None:
    if scale not in known:
        raise RainaheadError(
            f"its epochs are in {scale} time, which RTKLIB would misread. Give a product in GPS time."
        )


def _check_any(records: Sequence[object], what: str, systems: Sequence[str]) -> None:
    if not records:
        raise RainaheadError(f"it holds no {what} of the systems in use ({_names(systems)}). Leave it out.")


def _damaged(line: str) -> RainaheadError:
    return RainaheadError(f"the line {line.strip()[:80]!r} is cut or damaged. Download the file again.")
