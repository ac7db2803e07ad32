"""Each score as a function of summed statistics, which have one leading axis for resamples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rainahead.scores.probabilities import BIN_EDGES

Statistics = Mapping[str, np.ndarray]
WAVELENGTHS = 2 * 2 ** (np.arange(15) / 2)
"""In cells, half an octave apart."""
_TENTHS = np.arange(10) / 10
# Sums are taken in float32: a variance below this share of the mean square is rounding.
_FLAT = 1e-5


@dataclass(frozen=True)
class Measure:
    name: str
    role: str
    """The variable that it judges: best, mean, probability, members or, for counts, observed."""
    formula: Callable[[Statistics], np.ndarray]
    axes: tuple[str, ...] = ()
    needs: str = "cells"
    """A statistic without which it does not apply."""
    bins: Sequence[float] | None = None
    """What lies along the axis `bin`; by default its positions."""


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by: a score with no cases is never 0 or 1."""
    return above / np.where(below > 0, below, np.nan)


def _per(above: str, below: str = "cells") -> Callable[[Statistics], np.ndarray]:
    return lambda s: ratio(s[above].T, s[below].T).T


def _variation(s: Statistics, side: str) -> np.ndarray:
    variation = s[f"{side}_squares"] - ratio(s[side] ** 2, s["cells"])
    return np.where(variation > _FLAT * s[f"{side}_squares"], variation, np.nan)


def _correlation(s: Statistics) -> np.ndarray:
    covariation = s["products"] - ratio(s["forecast"] * s["observed"], s["cells"])
    return np.clip(covariation / np.sqrt(_variation(s, "forecast") * _variation(s, "observed")), -1, 1)


def _uncentred_correlation(s: Statistics) -> np.ndarray:
    return ratio(s["products"], np.sqrt(s["forecast_squares"] * s["observed_squares"]))


def _csi(s: Statistics, by_chance: np.ndarray | float = 0) -> np.ndarray:
    return ratio(s["hits"] - by_chance, s["events"] + s["warnings"] - s["hits"] - by_chance)


def _ets(s: Statistics) -> np.ndarray:
    return _csi(s, ratio(s["events"] * s["warnings"], s["cells"][:, None]))


def _brier_skill(s: Statistics) -> np.ndarray:
    return np.where(s["events"] > 0, 1 - ratio(s["brier"], s["reference_brier"]), np.nan)


def _share_from_bin_up(counts: np.ndarray) -> np.ndarray:
    tail = np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]
    return ratio(tail, tail[..., :1])


def _roc_area(s: Statistics) -> np.ndarray:
    """The chance that an event had a higher probability than a non-event; a tie counts half."""
    events, others = s["bin_events"], s["bin_cells"] - s["bin_events"]
    outranked = np.cumsum(others, axis=-1) - others / 2
    return ratio(np.vecdot(events, outranked), events.sum(axis=-1) * others.sum(axis=-1))


def _in_tenths(counts: np.ndarray) -> np.ndarray:
    return np.add.reduceat(counts, np.searchsorted(BIN_EDGES, _TENTHS), axis=-1)


def _per_tenth(name: str) -> Callable[[Statistics], np.ndarray]:
    return lambda s: ratio(_in_tenths(s[name]), _in_tenths(s["bin_cells"]))


def _spread_error_ratio(s: Statistics) -> np.ndarray:
    """1 for a reliable ensemble of any size (Fortin et al. 2014)."""
    members = s["ranks"].shape[-1] - 1
    return np.sqrt(ratio((members + 1) / members * s["member_variance"], s["member_squared_error"]))


_EACH, _SCALED, _BINNED = ("threshold",), ("threshold", "scale"), ("threshold", "bin")
SCORES = (
    Measure("rmse", "mean", lambda s: np.sqrt(ratio(s["squared_error"], s["cells"]))),
    Measure("mse", "mean", _per("squared_error")),
    Measure("mae", "mean", _per("absolute_error")),
    Measure("bias", "mean", lambda s: ratio(s["forecast"] - s["observed"], s["cells"])),
    Measure("r2", "mean", lambda s: 1 - s["squared_error"] / _variation(s, "observed")),
    Measure("correlation", "mean", _correlation),
    Measure("uncentred_correlation", "mean", _uncentred_correlation),
    Measure("csi", "best", _csi, _EACH),
    Measure("pod", "best", _per("hits", "events"), _EACH),
    Measure("far", "best", lambda s: 1 - ratio(s["hits"], s["warnings"]), _EACH),
    Measure("ets", "best", _ets, _EACH),
    Measure("frequency_bias", "best", _per("warnings", "events"), _EACH),
    Measure(
        "fss", "best", lambda s: 1 - ratio(s["fraction_error"], s["fraction_squares"]), _SCALED, "pooled_hits"
    ),
    Measure("pooled_csi", "best", _per("pooled_hits", "pooled_either"), _SCALED, "pooled_hits"),
    Measure("sal_structure", "best", _per("sal_structure", "both_wet"), needs="both_wet"),
    Measure("sal_amplitude", "best", _per("sal_amplitude", "either_wet"), needs="both_wet"),
    Measure("sal_location", "best", _per("sal_location", "both_wet"), needs="both_wet"),
    Measure("brier", "probability", _per("brier"), _EACH),
    Measure("brier_skill", "probability", _brier_skill, _EACH, "reference_brier"),
    Measure("roc_area", "probability", _roc_area, _EACH),
    Measure("crps", "members", _per("crps"), needs="crps"),
    Measure("spread", "members", lambda s: np.sqrt(ratio(s["member_variance"], s["cells"])), needs="ranks"),
    Measure("spread_error_ratio", "members", _spread_error_ratio, needs="ranks"),
    Measure("storm_pod", "best", _per("storms_detected", "storms"), _EACH, "storms"),
    Measure("storm_far", "best", _per("false_alarms", "alarms"), _EACH, "storms"),
    Measure("warning_minutes", "best", _per("warning_minutes", "storms_detected"), _EACH, "storms"),
    Measure("missing_share", "best", _per("missing")),
    Measure("cells", "observed", lambda s: s["cells"]),
    Measure("events", "observed", lambda s: s["events"], _EACH),
    Measure("storms", "observed", lambda s: s["storms"], _EACH, "storms"),
)

_CUTS, _LENGTHS, _LOWER_EDGES = BIN_EDGES.tolist(), WAVELENGTHS.round(2).tolist(), _TENTHS.tolist()
DIAGRAMS = (
    Measure("reliability_observed", "probability", _per_tenth("bin_events"), _BINNED, bins=_LOWER_EDGES),
    Measure("reliability_forecast", "probability", _per_tenth("bin_probability"), _BINNED, bins=_LOWER_EDGES),
    Measure(
        "reliability_cells", "probability", lambda s: _in_tenths(s["bin_cells"]), _BINNED, bins=_LOWER_EDGES
    ),
    Measure("roc_pod", "probability", lambda s: _share_from_bin_up(s["bin_events"]), _BINNED, bins=_CUTS),
    Measure(
        "roc_pofd",
        "probability",
        lambda s: _share_from_bin_up(s["bin_cells"] - s["bin_events"]),
        _BINNED,
        bins=_CUTS,
    ),
    Measure(
        "rank_share",
        "members",
        lambda s: ratio(s["ranks"], s["ranks"].sum(-1, keepdims=True)),
        ("bin",),
        "ranks",
    ),
    Measure("observed_power", "observed", _per("observed_power", "waves"), ("bin",), "power", _LENGTHS),
    Measure("power_ratio", "best", _per("power", "observed_power"), ("bin",), "power", _LENGTHS),
    Measure(
        "member_power_ratio",
        "members",
        _per("member_power", "observed_power"),
        ("bin",),
        "member_power",
        _LENGTHS,
    ),
)
