"""Members whose rain may begin late or stop early, drawn from the distribution at each lead.

A member that kept one rank at all leads would get a downpour at once or never. So, every half hour, a share
of the growth in the distribution is dealt anew, as bursts that may hit any member. The total is then the
larger of two independent draws, whose chances of staying below an amount multiply. That leaves each lead's
distribution as it was, and no member's total falls.
"""

from collections.abc import Callable

import numpy as np

from rainahead.models.station.distribution import Distribution, from_log_odds, log_odds

DRAW_MINUTES = 30.0
USUAL_RENEWAL = 0.6
_RENEWALS = np.linspace(0.2, 1, 5)
_FITTING_MEMBERS = 24


def draw_times(longest: float) -> np.ndarray:
    """The leads in minutes, before the longest, from which members go on with new draws."""
    return np.arange(DRAW_MINUTES, longest - 1e-3, DRAW_MINUTES)


def draw_members(
    curve: Distribution, minutes: np.ndarray, renewal: float, uniform: Callable[[], np.ndarray]
) -> np.ndarray:
    """(member, case, lead), from curves of (case, lead) at `minutes`, which must hold the `draw_times`.

    `renewal` is the share that comes as bursts; at 0 a member keeps its rank. `uniform` gives (member, case).
    """
    exceeded, amounts = uniform(), []
    start, is_draw_time = None, np.isin(minutes, draw_times(minutes[-1]))
    for lead, odds in enumerate(curve.odds.swapaxes(0, 1)):
        own = exceeded if start is None else _after_bursts(start[0], odds, renewal, exceeded, start[1])
        amounts.append(Distribution(curve.levels, odds).amount_at(own[..., None]))
        if renewal and is_draw_time[lead]:
            exceeded, start = own, (odds, uniform())
    # Between the levels, interpolation may leave a slight fall.
    return np.maximum.accumulate(np.stack(amounts, axis=-1), axis=-1)


def fit_renewal(curve: Distribution, minutes: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> float:
    """The share with the best CRPS for the rain between one lead and the next, after the first draw time.

    `totals` are what came true, (case, lead), and NaN where that is unknown.
    """
    leads = np.flatnonzero(~np.isnan(totals).all(axis=0) & (minutes >= DRAW_MINUTES))
    fell = np.diff(totals[:, leads])
    if np.isnan(fell).all():
        return USUAL_RENEWAL
    count, ranks = _FITTING_MEMBERS, np.arange(_FITTING_MEMBERS)

    def fair_crps(renewal: float) -> float:
        random = np.random.default_rng(0)
        members = draw_members(curve, minutes, renewal, lambda: random.random((count, len(totals))))
        # On square roots, so that a few downpours do not decide alone.
        drawn = np.sort(np.sqrt(np.diff(members[..., leads])), axis=0)
        spread = np.tensordot(2 * ranks - count + 1, drawn, 1) / (count * (count - 1))
        errors = np.abs(drawn - np.sqrt(np.maximum(fell, 0))).mean(axis=0) - spread
        return float(np.nansum(errors, axis=1) @ weights)

    return round(float(min(_RENEWALS, key=fair_crps)), 2)


def _after_bursts(
    before: np.ndarray, after: np.ndarray, renewal: float, exceeded: np.ndarray, drawn: np.ndarray
) -> np.ndarray:
    """Each member's chance of being exceeded at the later lead. The curves are log-odds, (case, level)."""
    below_before, below_after = from_log_odds(-before), from_log_odds(-after)
    burst_below = np.maximum.accumulate(np.minimum(below_after / below_before, 1), axis=-1) ** renewal
    bursts, steady = -log_odds(burst_below), -log_odds(below_after / burst_below)
    steady = np.minimum.accumulate(steady, axis=-1)
    # The larger of the two amounts is the one whose rank among both is higher.
    from_steady = (1 - exceeded) * from_log_odds(-_read_across(steady, bursts, log_odds(exceeded)))
    from_burst = (1 - drawn) * from_log_odds(-_read_across(bursts, steady, log_odds(drawn)))
    has_burst = drawn < 1 - burst_below[:, 0]
    return 1 - np.maximum(from_steady, np.where(has_burst, from_burst, 0))


def _read_across(own: np.ndarray, other: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """The other curve at the amount where a falling one, (case, level), has `odds`, (member, case)."""
    passed = (own > odds[..., None]).sum(axis=-1)
    cases, lower = np.arange(len(own)), np.clip(passed - 1, 0, own.shape[-1] - 2)
    high, low = own[cases, lower], own[cases, lower + 1]
    share = np.clip((high - odds) / np.maximum(high - low, 1e-12), 0, 1)
    return other[cases, lower] + share * (other[cases, lower + 1] - other[cases, lower])
