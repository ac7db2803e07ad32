"""What PPP programs write: RTKLIB's .stat files and MG-APP's ZTDW_Clock.txt."""

import io
import re

import numpy as np
import pandas as pd

from rainahead.formats.station.dates import from_parts, instants
from rainahead.formats.station.readings import (
    RAN_BACKWARD,
    Findings,
    Readings,
    geodetic,
    positions_mm,
    readings_of,
)
from rainahead.physics.water_vapour import hydrostatic_delay_mm, standard_pressure_pa
from rainahead.runtime.errors import RainaheadError
from rainahead.runtime.times import HOUR, format_duration

_GPS_EPOCH_S, _WEEK_S = 315_964_800, 604_800
_NO_SOLUTION, _CODE_ONLY = 0, 5
# After an outage this long, the filter has to settle again.
_OUTAGE_S = 1800
_MG_APP_ROW = re.compile(
    r"^ *\d+: *(\d{4})- *(\d+)- *(\d+) +(\d+): *(\d+): *([\d.]+) +(-?\d+\.\d+)\s", re.MULTILINE
)


def read_mg_app(text: str, *, settle: pd.Timedelta | None) -> Readings:
    if not (rows := _MG_APP_ROW.findall(text)):
        raise RainaheadError("it holds no epochs. Run MG-APP again.")
    *parts, delay_m = np.array(rows, dtype=np.float64).T
    solved = delay_m != 0
    seconds = from_parts(*parts)[solved]
    kept, notes = _settled(seconds, settle)
    return readings_of(
        instants(seconds[kept]),
        "",
        {"ztd": 1000 * delay_m[solved][kept]},
        findings=Findings(notes, used={"settle"}),
    )


def read_rtklib(text: str, *, settle: pd.Timedelta | None) -> Readings:
    table, notes = rtklib_solution(text, settle=settle)
    values = {name: table[name] for name in ("ztd", "gradient_north", "gradient_east") if name in table}
    places = {}
    if "latitude" in table:
        position = table[["latitude", "longitude", "ellipsoidal_height"]]
        values |= positions_mm(*position.to_numpy().T)
        places[""] = position.median().to_dict()
    return readings_of(table["time"], "", values, places, findings=Findings(notes, used={"settle"}))


def rtklib_solution(text: str, *, settle: pd.Timedelta | None) -> tuple[pd.DataFrame, list[str]]:
    """Each epoch's delay, gradients (mm) and position, and notes. Two passes are joined by their errors."""
    delays = _states(text, "$TROP", {5: "ztd", 6: "error"})
    if delays.empty:
        raise RainaheadError("it holds no solved delay. Run RTKLIB in a PPP mode that estimates one.")
    states = delays.join(_states(text, "$POS", {4: "x", 5: "y", 6: "z"}))
    states = states.join(_states(text, "$TRPG", {5: "north", 6: "east"})).reset_index()
    if states.pop("backward").any():
        seconds, weights = states.pop("seconds"), states["error"].clip(lower=1e-4) ** -2
        sums = states.mul(weights, axis=0).groupby(seconds).sum(min_count=1)
        states = sums.div(states.notna().mul(weights, axis=0).groupby(seconds).sum()).reset_index()
        notes = [RAN_BACKWARD]
    else:
        kept, notes = _settled(states["seconds"].to_numpy(), settle)
        states = states[kept].reset_index(drop=True)
    table = pd.DataFrame({"time": instants(states["seconds"].to_numpy()), "ztd": 1000 * states["ztd"]})
    latitude, longitude, height = geodetic(*states[["x", "y", "z"]].to_numpy().T)
    # RTKLIB's gradients are shares of its wet delay, which it takes against a standard atmosphere.
    wet = table["ztd"] - hydrostatic_delay_mm(
        standard_pressure_pa(height), latitude_deg=latitude, height_m=height
    )
    table = table.assign(gradient_north=states["north"] * wet, gradient_east=states["east"] * wet)
    table = table.assign(latitude=latitude, longitude=longitude, ellipsoidal_height=height)
    return table.replace([np.inf, -np.inf], np.nan).dropna(axis=1, how="all"), notes


def _states(text: str, kind: str, fields: dict[int, str]) -> pd.DataFrame:
    """The solved epochs of one kind of line, by time and pass."""
    lines = re.findall(rf"^{re.escape(kind)},.*\n", text, re.MULTILINE)
    table = pd.read_csv(io.StringIO("".join(lines)), header=None, names=range(12), dtype={0: object})
    table = table.iloc[:, 1:].astype(float)
    table = table[~table[3].isin((_NO_SOLUTION, _CODE_ONLY))]
    seconds = (_GPS_EPOCH_S + table[1] * _WEEK_S + table[2]).rename("seconds")
    # A backward pass repeats the last epoch, then runs down. One step back is only two files out of order.
    falls = seconds.diff() < 0
    follows_fall = falls.shift(-1, fill_value=False) | falls.shift(1, fill_value=False)
    backward = ((seconds.diff() <= 0) & follows_fall).rename("backward")
    states = table[list(fields)].rename(columns=fields).set_index([seconds, backward])
    return states[~states.index.duplicated()].sort_index()


def _settled(seconds: np.ndarray, settle: pd.Timedelta | None) -> tuple[np.ndarray, list[str]]:
    settle = HOUR if settle is None else settle
    starts = np.diff(seconds, prepend=-np.inf) > _OUTAGE_S
    kept = seconds - np.fmax.accumulate(np.where(starts, seconds, -np.inf)) >= settle.total_seconds()
    if not kept.any():
        raise RainaheadError(
            f"its solution is shorter than the {format_duration(settle)} that it needs to settle. "
            "Process a longer span in one run, or give a shorter --settle."
        )
    note = (
        f"Dropped {(~kept).sum()} epochs in the {format_duration(settle)} that the solution needs to settle."
    )
    return kept, [] if kept.all() else [note]
