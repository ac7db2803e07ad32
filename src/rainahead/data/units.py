"""Units as files and users spell them, and the way from each to ours."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import pandas as pd

from rainahead.data.variables import VARIABLES
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR


def _spelled(table: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    return {spelling: line for spellings, line in table.items() for spelling in spellings.split()}


# Per unit of ours: spellings, as `_plain` leaves them, with their scale and offset.
_LINEAR = {
    "K": _spelled(
        {
            "k kelvin degk degreek degreesk": (1, 0),
            "c degc degreec degreesc celsius degcelsius degreecelsius degreescelsius": (1, 273.15),
            "f degf degreef degreesf fahrenheit degreefahrenheit degreesfahrenheit": (5 / 9, 459.67 * 5 / 9),
        }
    ),
    "Pa": _spelled(
        {
            "pa pascal pascals n/m2": (1, 0),
            "hpa hectopascal hectopascals mbar mb millibar millibars": (100, 0),
            "kpa": (1000, 0),
            "bar": (1e5, 0),
            "inhg": (3386.389, 0),
            "mmhg torr": (133.3224, 0),
            "psi": (6894.757, 0),
        }
    ),
    "%": _spelled({"% percent pct %rh rh%": (1, 0), "1 0-1 01 fraction": (100, 0)}),
    "1": _spelled({"1 0-1 01 fraction": (1, 0), "% percent pct": (0.01, 0), "okta oktas octa": (1 / 8, 0)}),
    "m s-1": _spelled(
        {
            "m/s ms-1 m/sec mps meter/second metre/second meters/second metres/second": (1, 0),
            "km/h kmh-1 km/hr km/hour kmh kph": (1 / 3.6, 0),
            "mph mi/h mile/hour miles/hour": (0.44704, 0),
            "kt kts kn knot knots": (1852 / 3600, 0),
        }
    ),
    "mm": _spelled(
        {
            "mm millimeter millimetre millimeters millimetres kg/m2 kgm-2 l/m2 lm-2": (1, 0),
            "cm centimeter centimetre centimeters centimetres": (10, 0),
            "m meter metre meters metres mofwaterequivalent": (1000, 0),
            "in inch inches": (25.4, 0),
        }
    ),
}
_SECONDS = _spelled(
    {
        "s sec second seconds": (1, 0),
        "min mins minute minutes": (60, 0),
        "h hr hrs hour hours": (3600, 0),
        "d day days": (86400, 0),
    }
)
_NUMBER = r"\d*\.?\d+(?:e-?\d+)?"
_FACTOR = re.compile(rf"(?:(1/\d+)|({_NUMBER}))\*?(?=[a-z%])")
_PER_TIME = re.compile(rf"(.+?)(?:/(\d*)({'|'.join(_SECONDS)})|()({'|'.join(_SECONDS)})-1)")


@dataclass(frozen=True)
class RainUnits:
    kind: Literal["rate", "amount", "reflectivity"]
    scale: float
    """Turns a rate into mm/h, an amount into mm and a reflectivity into dBZ."""
    period: pd.Timedelta | None = None
    """The span that units like mm/5min name."""

    def agrees_with(self, other: "RainUnits") -> bool:
        """Whether both give a number one meaning. mm/5min agrees with mm, which only leaves out the span."""
        span = self.period or other.period
        if span and {self.kind, other.kind} == {"rate", "amount"}:
            return math.isclose(self.to_mm_per_hour(span), other.to_mm_per_hour(span))
        return self.kind == other.kind and math.isclose(self.scale, other.scale)

    def to_mm_per_hour(self, interval: pd.Timedelta) -> float:
        """The factor for a rate, or for an amount that fell in `interval`."""
        return self.scale * (HOUR / interval if self.kind == "amount" else 1)


@lru_cache(maxsize=256)
def rain_units(text: str) -> RainUnits | None:
    """What units like mm, 0.1mm, mm/h, mm/5min, kg m-2 s-1 or dBZ mean; None if they are not rain's."""
    factor, unit = _factor_and_unit(text)
    if unit == "dbz":
        return RainUnits("reflectivity", factor)
    if unit in _LINEAR["mm"]:
        return RainUnits("amount", factor * _LINEAR["mm"][unit][0])
    match = _PER_TIME.fullmatch({"mmh": "mm/h", "mmph": "mm/h", "mmhr": "mm/h"}.get(unit, unit))
    if not match or match[1] not in _LINEAR["mm"] or (match[2] and not 0 < int(match[2]) < 10_000):
        return None
    seconds = int(match[2] or 1) * _SECONDS[match[3] or match[5]][0]
    period = pd.Timedelta(seconds=seconds) if match[2] else None
    return RainUnits("rate", factor * _LINEAR["mm"][match[1]][0] * 3600 / seconds, period)


def linear_units(text: str, variable: str) -> tuple[float, float] | None:
    """Scale and offset that turn `text` into our unit of a variable other than rain; None if unknown."""
    factor, unit = _factor_and_unit(text)
    line = _LINEAR.get(VARIABLES[variable].units, {}).get(unit)
    return line and (factor * line[0], line[1])


def require_rain_units(text: str) -> RainUnits:
    if units := rain_units(text):
        return units
    raise RainaheadError(f"Unknown units of rain {text!r}. Give units like mm, 0.1mm, in, mm/h or dBZ.")


def _factor_and_unit(text: str) -> tuple[float, str]:
    unit = _plain(text)
    if not (match := _FACTOR.match(unit)):
        return 1.0, unit
    factor = 1 / max(float(match[1][2:]), 1) if match[1] else float(match[2])
    return (factor, unit[match.end() :]) if 1e-12 < factor < 1e12 else (1.0, unit)


def _plain(text: str) -> str:
    """Lower case, with no spaces, brackets, degree signs or marks of powers."""
    text = unicodedata.normalize("NFKC", text.replace("º", "")).lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"[\s_]per[\s_]", "/", re.sub(r"(?<=\d),(?=\d)", ".", text))
    return re.sub(r"\*\*|[\s_^°·()\[\]{}]|\.(?!\d)", "", text)
