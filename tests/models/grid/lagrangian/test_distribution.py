import numpy as np
import pytest

from rainahead.models.grid.lagrangian.cuts import Cuts
from rainahead.models.grid.lagrangian.distribution import KNOTS_MMH, draw, probability, rates_at_cuts
from rainahead.models.grid.lagrangian.noise import Noise


def some_logits(shape=(5, 7)):
    random = np.random.default_rng(0)
    return (
        random.normal(3, 2, shape) - random.uniform(0.5, 2, (len(KNOTS_MMH), *shape)).cumsum(axis=0)
    ).astype(np.float32)


@pytest.mark.parametrize("threshold", [0.01, 0.5, 1.3, 8, 40])
def test_members_reach_a_threshold_as_often_as_its_probability_says(threshold):
    logits, count = some_logits(), 4096
    shares = (np.arange(count) + 0.5) / count
    members = np.empty((count, 5, 7), np.float32)
    noise = np.log(shares / (1 - shares)).astype(np.float32)
    draw(logits, noise, np.arange(35, dtype=np.int32), np.arange(count, dtype=np.int32), members)
    chance = np.empty((5, 7), np.float32)
    probability(logits, threshold, chance)
    np.testing.assert_allclose((members >= threshold).mean(axis=0), chance, atol=1e-3)


def test_the_best_map_reaches_a_knot_where_its_probability_reaches_the_cut():
    logits, cuts = some_logits((300, 300)), np.linspace(0.4, 0.3, len(KNOTS_MMH))
    best = np.empty((300, 300), np.float32)
    rates_at_cuts(logits, cuts, best)
    for knot in (0, 2, 4):
        assert (
            (best >= KNOTS_MMH[knot] * 0.99999) != (logits[knot] >= np.log(cuts / (1 - cuts))[knot])
        ).mean() < 1e-4


def test_cuts_fall_for_scattered_showers_and_rise_for_a_front():
    showers, front = np.full((2, len(KNOTS_MMH), 200, 200), -9, np.float32)
    showers[:, :50], front[:, :50] = -1.4, 3
    assert (
        Cuts().for_forecast(showers, 60)[2] < 1 / (1 + np.exp(1.4)) < 0.4 < Cuts().for_forecast(front, 60)[2]
    )


def test_noise_is_logistic_and_forgets_slowly():
    noise = Noise(np.zeros((256, 256), np.float32), members=1, step_minutes=5, cell_km=1, seed=[0])
    first, second, much_later = noise.at(6), noise.at(7), noise.at(60)
    np.testing.assert_allclose(np.quantile(first, [0.1, 0.5, 0.9]), [-np.log(9), 0, np.log(9)], atol=0.15)
    assert np.corrcoef(first, second)[0, 1] > 0.7 > 0.4 > np.corrcoef(first, much_later)[0, 1]
