"""SINEX_TRO 0.01 to 2.00, as CODE, EUREF, Bernese, Ginan and the Nevada Geodetic Laboratory write it."""

import io
import re

import numpy as np
import pandas as pd

from rainahead.formats.station.dates import from_day_of_year, full_year, instants
from rainahead.formats.station.readings import IN_A_BATCH, Findings, Readings, place_of, readings_of
from rainahead.runtime.errors import RainaheadError

# The line of units is wrong in some files, while all use mm, K and hPa.
_FIELDS = {
    "ztd": ("TROTOT",),
    "zhd": ("TRODRY",),
    "zwd": ("TROWET", "TRWET"),
    "pwv": ("IWV", "PWV", "WVAPOR"),
    "mean_temperature": ("WMTEMP", "MTEMP"),
    "gradient_north": ("TGNTOT", "TGNWET"),
    "gradient_east": ("TGETOT", "TGEWET"),
    "pressure": ("PRESS",),
    "temperature": ("TEMDRY",),
    "humidity": ("HUMREL",),
}
_NUMBER = r"\s+(-?\d+\.\d+)"


def read_sinex(text: str) -> Readings:
    names, lines = _solution(text)
    table = pd.read_csv(
        io.StringIO("\n".join(lines).replace(":", " ")),
        sep=r"\s+",
        header=None,
        names=range(len(names) + 4),
        dtype={0: object},
        keep_default_na=False,
        quoting=3,
    )
    year, day, second, *columns = (
        pd.to_numeric(table[n], errors="coerce").to_numpy(float) for n in table.columns[1:]
    )
    values = {}
    for variable, fields in _FIELDS.items():
        if field := next((field for field in fields if field in names), None):
            values[variable] = columns[names.index(field)] * (100 if variable == "pressure" else 1)
    if not values:
        raise RainaheadError(f"its solution has no delay among {' '.join(names)}.")
    notes = [IN_A_BATCH]
    if text[:80].split()[2:3] == ["NGL"] and {"gradient_north", "gradient_east"} <= set(values):
        values["gradient_north"], values["gradient_east"] = values["gradient_east"], values["gradient_north"]
        notes.append("Swapped the north and east gradients, whose columns NGL labels the wrong way round.")
    short = short_names(table[0].unique())
    places = {short[site]: place for site, place in _places(text, set(short)).items()}
    times = instants(from_day_of_year(full_year(year), day) + second)
    return readings_of(times, table[0].map(short), values, places, findings=Findings(notes))


def short_names(sites: np.ndarray | list[str]) -> dict[str, str]:
    """WTZR00DEU and wtzr are WTZR, so that a site's files of every kind meet."""
    return {
        site: site[:4].upper() if re.fullmatch(r"\w{4}(00[A-Za-z]{3})?", site) else site for site in sites
    }


def _block(text: str, name: str) -> list[str]:
    """Its lines, over all the files that were joined into this one."""
    pieces = text.split(f"\n+{name}")[1:]
    return [
        line for piece in pieces for line in piece.partition(f"\n-{name}")[0].split("\n")[1:] if line.strip()
    ]


def _solution(text: str) -> tuple[list[str], list[str]]:
    lines = _block(text, "TROP/SOLUTION")
    if text.count("\n+TROP/SOLUTION") > text.count("\n-TROP/SOLUTION"):
        raise RainaheadError("it ends inside its solution. Download or copy it again.")
    # NGL's description of its fields contradicts its data, so the line above the data counts first.
    headings = {tuple(line.split()[2:]) for line in lines if line.startswith("*") and "EPOCH" in line}
    described = re.findall(r"^ (?:SOLUTION_FIELDS_\d|TROPO PARAMETERS? NAMES) +(.*)", text, re.MULTILINE)
    if len(headings) > 1:
        raise RainaheadError("it joins solutions with different columns. Give them as separate files.")
    if not (rows := [line for line in lines if line.startswith(" ")]):
        raise RainaheadError("its TROP/SOLUTION block is missing or empty. Download it again.")
    return [name.strip("_") for name in (headings.pop() if headings else " ".join(described).split())], rows


def _places(text: str, sites: set[str]) -> dict[str, dict[str, float]]:
    places: dict[str, dict[str, float]] = {}
    for line in _block(text, "SITE/ID"):
        if (site := line.split()[0]) not in sites:
            continue
        if match := re.search(rf"{_NUMBER * 3}(?:{_NUMBER})?\s*$", line):
            numbers = [float(number or "nan") for number in match.groups()]
            places[site] = dict(
                zip(("longitude", "latitude", "ellipsoidal_height", "height"), numbers, strict=True)
            )
    for line in _block(text, "TROP/STA_COORDINATES") + _block(text, "SITE/COORDINATES"):
        site, match = line.split()[0], re.search(_NUMBER * 3, line)
        if match and site in sites and site not in places:
            places[site] = place_of(*map(float, match.groups()))
    return places
