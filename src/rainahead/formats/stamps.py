"""Times in file names."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache

from rainahead.formats.listing import last_name
from rainahead.runtime.errors import RainaheadError

_DATE = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])"
# The 10 of 20200101_10min is no hour.
_CLOCK = r"[-_Tt .]{0,2}S?([01]\d|2[0-3])(?:[-_:.h]?([0-5]\d)(?:[-_:.]?([0-5]\d))?|(?!m|km|h|d))"
_STAMP = re.compile(rf"{_DATE}(?:{_CLOCK})?(?!\d)")
_IMERG_SPAN = re.compile(r"\d{8}-S\d\d[03]000-E\d\d[25]959")
# DWD writes the year with two digits, and 2001011500 is no day of 2001.
_DWD_NAME = re.compile(r"(raa01-\w+-|(DE1200_)?(RV|RQ|RS|WN))\d{10}(?!\d)")
_DWD_PATTERN = "%y%m%d%H%M"
_PATTERN_DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}
_ZEROS = str.maketrans("123456789", "0" * 9)
_ASK = "Say where it is with --time-pattern, like radar_%Y%m%d%H%M."
TIME_FROM_NAME = "Took the time in each file's name to be UTC."

Family = list[tuple[str, str]]
"""Sort keys and paths of files that are named alike, oldest first."""


def time_in_name(path: str, pattern: str | None) -> datetime:
    """The time of a file that holds none."""
    if pattern:
        if stamp := _by_pattern(path, pattern):
            return stamp
        raise RainaheadError(f"its name does not fit --time-pattern {pattern}. Correct the pattern.")
    name = last_name(path)
    stamps = {_as_time(match) for match in _STAMP.finditer(name) if match[4]}
    if len(stamps) > 1:
        raise RainaheadError(f"its name holds several times, and one must mark the interval's end. {_ASK}")
    if not (stamp := next(iter(stamps), None)):
        raise RainaheadError(f"neither the file nor its name gives a date with a time of day. {_ASK}")
    return stamp + timedelta(minutes=30) if _IMERG_SPAN.search(name) else stamp


def families(paths: list[str], pattern: str | None) -> tuple[list[Family], list[str]]:
    """The files with a stamp in their name, grouped where names differ in digits only, and the rest."""
    if not paths:
        return [], []
    names = [last_name(path) for path in paths]
    alike = defaultdict(list)
    for position, shape in enumerate("\0".join(names).translate(_ZEROS).split("\0")):
        alike[shape].append(position)
    stamped, unstamped = [], []
    for positions in alike.values():
        family: Family = []
        if own := pattern or (_DWD_PATTERN if _DWD_NAME.match(names[positions[0]]) else None):
            family = sorted((str(_by_pattern(paths[n], own) or ""), paths[n]) for n in positions)
        elif match := _STAMP.search(names[positions[0]]):
            span = slice(*match.span())
            family = sorted((names[n][span], paths[n]) for n in positions)
        if family and key_time(family[0][0]) and key_time(family[-1][0]):
            stamped.append(family)
        else:
            unstamped += [paths[n] for n in positions]
    return stamped, sorted(unstamped)


def key_time(key: str) -> datetime | None:
    match = _STAMP.fullmatch(key)
    return _as_time(match) if match else None


def check_time_pattern(pattern: str) -> str:
    codes = set(re.findall(r"%(.)", pattern))
    if not (codes & {"Y", "y"} and ("j" in codes or {"m", "d"} <= codes)) or codes - set(_PATTERN_DIGITS):
        raise ValueError("it needs a whole date, and knows %Y %y %m %d %j %H %M %S")
    return pattern


def _as_time(match: re.Match[str]) -> datetime | None:
    try:
        return datetime(*map(int, match.groups("0")))  # type: ignore[arg-type]
    except ValueError:
        return None


def _by_pattern(path: str, pattern: str) -> datetime | None:
    expression, codes = _compile(pattern)
    match = expression.search(path.replace("\\", "/") if "/" in pattern else last_name(path))
    if not match:
        return None
    # A code may occur twice, in a folder and in the name.
    parts = dict(zip(codes, match.groups(), strict=True))
    try:
        return datetime.strptime(" ".join(parts.values()), " ".join(parts))
    except ValueError:
        return None


@cache
def _compile(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    expression = re.sub(r"%(\w)", lambda code: rf"(\d{{{_PATTERN_DIGITS[code[1]]}}})", re.escape(pattern))
    return re.compile(expression.replace(r"\*", ".*?").replace(r"\?", ".")), re.findall(r"%\w", pattern)
