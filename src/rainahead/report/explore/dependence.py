"""How rain depends on each variable now and hours before: linearly, and in any way."""

import numpy as np
import pandas as pd
from sklearn.feature_selection import mutual_info_regression

from rainahead.report.explore.sampling import Draw
from rainahead.runtime.times import format_duration

_LEAST_PAIRS = 50
_NOISE_DRAWS = 5


def lag_name(lag: pd.Timedelta) -> str:
    return format_duration(lag) if lag else "0h"


def dependence_on_rain(
    sample: Draw, *, pairs: int, random: np.random.Generator
) -> tuple[pd.DataFrame, float]:
    """A row for each variable and lag, and the most mutual information that pure noise reached.

    Mutual information is in nats, from three nearest neighbours (Kraskov et al. 2004) among at most `pairs`.
    """
    rain, order = sample.now["rain"].to_numpy(), random.permutation(len(sample.times))
    rows = []
    for lag, table in sample.by_lag.items():
        for name, column in table.items():
            if name == "rain" and not lag:
                continue
            values = column.to_numpy()
            known = order[np.isfinite(values + rain)[order]]
            row = {"variable": name, "lag": lag_name(lag), "pairs": len(known)}
            if len(known) >= _LEAST_PAIRS and np.ptp(values[known]) and np.ptp(rain[known]):
                row["correlation"] = np.corrcoef(values[known], rain[known])[0, 1]
                row["mutual_information"] = _information(values[known[:pairs]], rain[known[:pairs]], random)
            rows.append(row)
    some = rain[order[:pairs]]
    chance = max(_information(random.normal(size=len(some)), some, random) for _ in range(_NOISE_DRAWS))
    return pd.DataFrame(
        rows, columns=["variable", "lag", "pairs", "correlation", "mutual_information"]
    ), chance


def _information(values: np.ndarray, rain: np.ndarray, random: np.random.Generator) -> float:
    """On ranks with ties broken at random: a sensor's rounding would make the estimate jump about."""
    spread = np.empty(len(values))
    spread[np.lexsort((random.random(len(values)), values))] = np.sort(random.random(len(values)))
    return float(mutual_info_regression(spread[:, None], rain, random_state=int(random.integers(2**31)))[0])
