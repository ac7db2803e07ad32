"""Water vapour from a receiver's delays and the weather at its place."""

from collections.abc import Sequence

import numpy as np

from rainahead.data.observations import DIMENSIONS, Observations, site_values, with_notes
from rainahead.data.variables import VARIABLES
from rainahead.formats.station.derived import ask_about_pressure, fill
from rainahead.formats.station.plausible import without_impossible
from rainahead.physics import water_vapour
from rainahead.runtime.errors import RainaheadError


def with_water_vapour(record: Observations, lenders: Sequence[Observations] = ()) -> Observations:
    """Add `zhd`, `zwd`, `mean_temperature` and `pwv` as far as they follow. Given values stay.

    `lenders` are the neighbours whose weather the record has borrowed.
    """
    if "ztd" not in record and "zwd" not in record:
        return record
    if not {"pwv", "zwd", "zhd"} & set(record):
        for source in (record, *lenders):
            ask_about_pressure(source, for_vapour=True)
    given = {str(name): variable.values for name, variable in record.data_vars.items()}
    values, notes = dict(given), list[str]()
    with np.errstate(all="ignore"):
        _derive(values, site_values(record, "latitude"), site_values(record, "height"), notes)
    derived = {
        name: (DIMENSIONS["station"], series.astype(np.float32), {"units": VARIABLES[name].units})
        for name, series in values.items()
        if series is not given.get(name)
    }
    return with_notes(record.assign(derived), notes)


def _derive(
    values: dict[str, np.ndarray], latitude: np.ndarray, height: np.ndarray, notes: list[str]
) -> None:
    is_placed = np.isfinite(latitude + height)
    if {"ztd", "zwd"} <= set(values):
        fill(values, "zhd", values["ztd"] - values["zwd"])
    if {"ztd", "pressure"} <= set(values) and is_placed.any():
        fill(
            values,
            "zhd",
            water_vapour.hydrostatic_delay_mm(values["pressure"], latitude_deg=latitude, height_m=height),
        )
    if {"ztd", "zhd"} <= set(values):
        fill(values, "zwd", without_impossible("zwd", values["ztd"] - values["zhd"], notes))
    if {"zwd", "temperature"} <= set(values):
        fill(values, "mean_temperature", water_vapour.mean_temperature_k(values["temperature"]))
    if {"zwd", "mean_temperature"} <= set(values):
        pwv = water_vapour.precipitable_water_mm(values["zwd"], mean_temperature_k=values["mean_temperature"])
        fill(values, "pwv", pwv)
        values["pwv"] = without_impossible("pwv", values["pwv"], notes)
        if not is_placed.all() and "pressure" in values:
            notes.append(
                f"{(~is_placed).sum()} stations lack the latitude or height that water vapour needs."
            )
    elif "pwv" not in values:
        _explain_no_vapour(values, notes)


def _explain_no_vapour(values: dict[str, np.ndarray], notes: list[str]) -> None:
    if lacking := [name for name in ("pressure", "temperature") if name not in values]:
        notes.append(
            f"No water vapour: the delays come without {' and '.join(lacking)}. "
            "Add the station's weather file, or a neighbour's with --weather."
        )
        return
    raise RainaheadError(
        "Turning delays into water vapour needs the station's position, which the files do not give. "
        "Give --latitude, --longitude and --height."
    )
