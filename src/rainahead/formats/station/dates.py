"""Dates and times as tables spell them. Each distinct date and time of day is parsed once."""

import re
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from rainahead.runtime.errors import RainaheadError

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_CLOCK = re.compile(
    r"[t_ ,]?(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m?\.?)?\s*"
    r"(z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?)?\s*"
)
_COMPACT = re.compile(r"(\d{8})[tT_ ]?(\d\d)(\d\d)?(\d\d)?([zZ]?)")
_DATE_TOKENS = re.compile(rf"\d+|{'|'.join(_MONTHS.split())}")
_EPOCH = date(1970, 1, 1).toordinal()
_DAY_S = 86400
FIRST_YEAR, LAST_YEAR = 1850, 2200
_FIRST_S, _LAST_S = ((date(year, 1, 1).toordinal() - _EPOCH) * _DAY_S for year in (FIRST_YEAR, LAST_YEAR))
# The day of 1970-01-01 in each count.
_SPREADSHEET_DAY, _MODIFIED_JULIAN_DAY, _JULIAN_DAY = 25569, 40587, 2440587.5


def instants(seconds: np.ndarray) -> np.ndarray:
    """From seconds since 1970, to the millisecond; NaT where they are no believable time."""
    known = (seconds > _FIRST_S) & (seconds < _LAST_S)
    milliseconds = np.round(np.where(known, seconds, 0) * 1000).astype("datetime64[ms]")
    return np.where(known, milliseconds.astype("datetime64[ns]"), np.datetime64("NaT", "ns"))


def from_parts(
    year: Any, month: Any, day: Any, hour: Any = 0, minute: Any = 0, second: Any = 0
) -> np.ndarray:
    """Seconds since 1970; NaN where the parts make no date."""
    key = np.atleast_1d(np.asarray(year, dtype=np.float64) * 10_000 + np.asarray(month) * 100 + day)
    codes, keys = pd.factorize(
        np.where((np.abs(key) < 1e9) & (np.abs(month) < 13) & (np.abs(day) < 32), key, 0)
    )
    days = np.array([_day(int(key) // 10_000, int(key) // 100 % 100, int(key) % 100) for key in keys])
    clock = np.asarray(hour * 3600 + minute * 60 + second)
    return np.where((clock >= 0) & (clock <= _DAY_S), days[codes] * _DAY_S + clock, np.nan)


def from_day_of_year(year: Any, day: Any) -> np.ndarray:
    return from_parts(year, 1, 1) + np.where((day >= 1) & (day < 368), day - 1, np.nan) * _DAY_S


def from_numbers(numbers: np.ndarray, *, modified_julian: bool) -> tuple[np.ndarray, bool]:
    """Seconds since 1970, and whether they are UTC: from Unix time, Julian or Excel days, 202401311200."""
    typical = np.nanmedian(numbers) if np.isfinite(numbers).any() else np.nan
    for digits in (8, 10, 12, 14):
        if 1970 <= typical / 10 ** (digits - 4) < 2070:
            full = numbers * 10 ** (14 - digits)
            seconds = from_parts(full // 1e10, *(full // 10**power % 100 for power in (8, 6, 4, 2, 0)))
            if np.isfinite(seconds).mean() > 0.9:
                return seconds, False
    if 2.4e6 < typical < 2.5e6:
        return np.round((numbers - _JULIAN_DAY) * _DAY_S), True
    if 2e4 < typical < 9e4:
        first_day = _MODIFIED_JULIAN_DAY if modified_julian else _SPREADSHEET_DAY
        return np.round((numbers - first_day) * _DAY_S), modified_julian
    per_second = next((scale for scale in (1, 1e3, 1e6, 1e9) if 1e8 < typical / scale < 5e9), np.nan)
    return numbers / per_second, True


def from_texts(texts: list[str], dayfirst: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Seconds since 1970 on the texts' own clock, and its offset from UTC; NaN where unreadable or unsaid."""
    (date_codes, dates), (clock_codes, clocks) = _split_aligned(texts) or _split(texts)
    seconds, offsets = np.array([_clock(clock) for clock in clocks], dtype=np.float64).reshape(-1, 2).T
    return _days(list(dates), dayfirst)[date_codes] * _DAY_S + seconds[clock_codes], offsets[clock_codes]


def looks_like_date(text: str) -> bool:
    return len(text) < 50 and bool(re.search(r"\d[-/.]\w{1,3}[-/.]\d|\d:\d\d|^\d{8,14}$", text))


def _split(texts: list[str]) -> list[tuple[np.ndarray, Any]]:
    """The dates and the times of day, each as codes and their distinct texts."""
    texts = [text if text.find(":") > 2 else _with_clock(text) for text in texts]
    cuts = [text.find(":") - 2 for text in texts]
    dates = [text[:cut] for text, cut in zip(texts, cuts, strict=True)]
    clocks = [text[cut:] for text, cut in zip(texts, cuts, strict=True)]
    return [pd.factorize(np.array(parts, object)) for parts in (dates, clocks)]


def _split_aligned(texts: list[str]) -> list[tuple[np.ndarray, Any]] | None:
    """The same, ten times as fast, for texts of one layout."""
    joined = "\n".join([*texts, ""]).encode()
    width, colon = joined.find(b"\n") + 1, joined.find(b":")
    if not (2 < colon < width and len(joined) == width * len(texts) and joined.isascii()):
        return None
    letters = np.frombuffer(joined, np.uint8).reshape(-1, width)
    if (letters[:, colon] != ord(":")).any() or (letters[:, -1] != ord("\n")).any():
        return None
    return [_distinct(letters[:, : colon - 2]), _distinct(letters[:, colon - 2 : -1])]


def _distinct(letters: np.ndarray) -> tuple[np.ndarray, list[str]]:
    words = np.pad(letters, ((0, 0), (0, -letters.shape[1] % 4))).view(np.uint32)
    codes = np.zeros(len(letters), np.int64)
    for word in words.T:
        codes = pd.factorize(codes << 32 | word)[0]
    rows = np.empty(codes.max() + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return codes, [row.tobytes().decode() for row in letters[rows]]


def _with_clock(text: str) -> str:
    """A spreadsheet leaves out the time of day at midnight."""
    if match := _COMPACT.fullmatch(text.strip()):
        return f"{match[1]} {match[2]}:{match[3] or '00'}:{match[4] or '00'}{match[5]}"
    return f"{text.replace(':', '?')} 00:00"


def _clock(text: str) -> tuple[float, float]:
    if not (match := _CLOCK.fullmatch(text.lower())):
        return np.nan, np.nan
    hour, minute, second = int(match[1]), int(match[2]), float((match[3] or "0").replace(",", "."))
    if hour > (12 if match[4] else 24) or minute > 59 or second >= 61:
        return np.nan, np.nan
    if match[4]:
        hour = hour % 12 + 12 * (match[4] == "p")
    offset = 0 if match[5] else np.nan
    if match[6]:
        offset = int(f"{match[6]}1") * (int(match[7]) * 3600 + int(match[8] or 0) * 60)
    return hour * 3600 + minute * 60 + second, offset


def _days(texts: list[str], dayfirst: bool | None) -> np.ndarray:
    tokens = [_DATE_TOKENS.findall(text[:60].lower()) for text in texts]
    year_last = {
        text.strip(): parts
        for text, parts in zip(texts, tokens, strict=True)
        if len(parts) == 3 and "".join(parts).isdigit() and len(parts[0]) < 3
    }
    dayfirst = _settle_order(year_last, dayfirst)
    days = np.array([_day_of(parts, dayfirst) for parts in tokens], dtype=np.float64)
    if any(len(parts[2]) < 3 for parts in year_last.values()):
        distinct = np.unique(days[np.isfinite(days)])
        if len(distinct) > 1 and np.median(np.diff(distinct)) > 360:
            raise RainaheadError(
                f"dates like {next(iter(year_last))} seem to start with a year of two digits, "
                "which cannot be told from a day. Save them with all four digits."
            )
    return days


def _settle_order(dates: dict[str, list[str]], dayfirst: bool | None) -> bool:
    day_leads = next((text for text, parts in dates.items() if int(parts[0]) > 12), None)
    month_leads = next((text for text, parts in dates.items() if int(parts[1]) > 12), None)
    if day_leads and month_leads:
        raise RainaheadError(
            f"it mixes dates with the day first ({day_leads}) and the month first ({month_leads}). "
            "Save them all one way, best like 2024-01-31."
        )
    if dayfirst is not None and (contrary := month_leads if dayfirst else day_leads):
        given = "--dayfirst" if dayfirst else "--no-dayfirst"
        raise RainaheadError(f"the date {contrary} does not fit {given}. Leave that option out.")
    if dayfirst is not None or day_leads or month_leads:
        return bool(dayfirst or day_leads)
    # Where dates are written with points, the day comes first.
    for text, parts in dates.items():
        if "." not in text and int(parts[0]) != int(parts[1]):
            raise RainaheadError(
                f"the date {text} can be read two ways. Give --dayfirst if the day comes first, "
                "or --no-dayfirst if the month does."
            )
    return True


def _day_of(parts: list[str], dayfirst: bool) -> float:
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if len(parts) != 3 or sum(not part.isdigit() for part in parts) > 1 or not parts[2].isdigit():
        return np.nan
    first, second, third = (int(part) if part.isdigit() else _MONTHS.index(part) // 4 + 1 for part in parts)
    if len(parts[0]) == 4:
        return _day(first, second, third)
    dayfirst = parts[0].isdigit() and (dayfirst or not parts[1].isdigit())
    year = int(full_year(third))
    return _day(year, second, first) if dayfirst else _day(year, first, second)


def full_year(year: Any) -> np.ndarray:
    """Two digits stand for 1980 to 2079, as in RINEX."""
    return np.where(year < 80, year + 2000, np.where(year < 100, year + 1900, year))


def _day(year: int, month: int, day: int) -> float:
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except (ValueError, OverflowError):
        return np.nan
