"""How the radar and each gauge under it compare over a whole record."""

import numpy as np
import pandas as pd

from rainahead.data.observations import step_of
from rainahead.inputs.adjustment import Adjustment

_LEAST_MM, _LEAST_WET_PERIODS = 1, 5


def compare_gauges(adjustment: Adjustment) -> pd.DataFrame:
    """A row for each gauge, over the times at which both it and the unadjusted radar above have a value."""
    under = adjustment.under
    ends = np.unique(adjustment.period_ends(under.radar["time"].values))
    newest = under.radar["time"].values[-1]
    gauge, radar, steps, faulty = np.zeros((4, len(ends), len(under.rows)), np.float32)
    for number, end in enumerate(ends):
        pairs = under.pairs(end - adjustment.period, min(end, newest))
        gauge[number], radar[number] = np.nansum(pairs.gauge, axis=0), np.nansum(pairs.radar, axis=0)
        steps[number], faulty[number] = (~np.isnan(pairs.gauge)).sum(axis=0), pairs.is_faulty.sum(axis=0)
    is_wet = gauge + radar > 0
    table = pd.DataFrame(
        {
            "gauge": under.gauges["station"].values,
            "hours": steps.sum(axis=0) * (step_of(under.gauges) / pd.Timedelta("1h")),
            "gauge_mm": gauge.sum(axis=0, dtype=float),
            "radar_mm": radar.sum(axis=0, dtype=float),
        }
    )
    has_rain = (table["gauge_mm"] + table["radar_mm"] >= _LEAST_MM) & (table["radar_mm"] > 0)
    table["ratio"] = (table["gauge_mm"] / table["radar_mm"]).where(has_rain)
    table["correlation"] = np.where(
        is_wet.sum(axis=0) >= _LEAST_WET_PERIODS, _correlation(gauge, radar, is_wet), np.nan
    )
    table["faulty_values"] = faulty.sum(axis=0).astype(int)
    return table.astype({"hours": float}).round(2)


def _correlation(gauge: np.ndarray, radar: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Per column, over the rows that count."""
    with np.errstate(invalid="ignore", divide="ignore"):
        own, above = (
            (mm - mm.sum(axis=0, dtype=float) / counts.sum(axis=0)) * counts for mm in (gauge, radar)
        )
        return (own * above).sum(axis=0) / np.sqrt((own**2).sum(axis=0) * (above**2).sum(axis=0))
