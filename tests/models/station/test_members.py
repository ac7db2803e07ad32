"""How the leads of a station's members hang together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rainahead.models.station.distribution import LEVELS, Distribution, log_odds
from rainahead.models.station.members import draw_members, fit_renewal

MINUTES = np.arange(15.0, 121, 15)


def showers(per_hour, mean_mm=6.0, cases=1):
    """Showers that come at random, so that one is as likely late as early. The largest is the total."""
    chances = 1 - np.exp(-per_hour * MINUTES[:, None] / 60 * np.exp(-LEVELS["total"] / mean_mm))
    return Distribution.of("total", log_odds(np.tile(chances, (cases, 1, 1))))


def drawn(curve, renewal, members=20_000, seed=0):
    random = np.random.default_rng(seed)
    return draw_members(curve, MINUTES, renewal, lambda: random.random((members, len(curve.odds))))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(0.02, 20), st.floats(0.3, 15), st.floats(0, 1))
def test_every_lead_keeps_its_chances_and_no_total_falls(per_hour, mean_mm, renewal):
    curve, amounts = showers(per_hour, mean_mm), np.array([0.1, 0.7, 3, 12])
    members = drawn(curve, renewal)
    counted = (members >= amounts.reshape(-1, 1, 1, 1)).mean(axis=1)
    np.testing.assert_allclose(counted, curve.probability(amounts), atol=0.015)
    assert np.diff(members).min() >= 0


def test_a_burst_is_as_likely_after_a_dry_hour_as_at_once():
    curve, hour = showers(0.2), list(MINUTES).index(60)
    at_once = curve.probability([5])[0, 0, hour]

    def after_a_dry_hour(renewal):
        members = drawn(curve, renewal)[:, 0]
        return (members[members[:, hour] == 0, -1] >= 5).mean()

    assert after_a_dry_hour(1) == pytest.approx(at_once, rel=0.1)
    assert after_a_dry_hour(0) == 0


@pytest.mark.parametrize("renewal", [0.2, 0.6, 1])
def test_the_dependence_is_recovered_from_what_came_true(renewal):
    curve = showers(1, cases=1500)
    came = drawn(curve, renewal, members=1, seed=1)[0]
    came[:, ~np.isin(MINUTES, (30, 60, 120))] = np.nan
    assert fit_renewal(curve, MINUTES, came, np.ones(len(came))) == renewal
