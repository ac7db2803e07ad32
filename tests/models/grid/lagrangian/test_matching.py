import cv2
import numpy as np
import pytest
from scipy.special import ndtr

from rainahead.models.grid.lagrangian.distribution import LOG_KNOTS, best_guess
from rainahead.models.grid.lagrangian.matching import LEVELS, STRIDE, match

SPREAD = 1.0


def log_medians(shape, seed=0):
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape), (0, 0), 4)
    return smooth / 0.07 * 0.8


def matched(centres, spread=SPREAD, guessed=1, leeway=1):
    """The map of cells whose rain is log-normal, and their means and chances."""
    mean = np.exp(centres + spread**2 / 2).astype(np.float32)
    chances = ndtr((centres - np.log(LEVELS)[:, None, None]) / spread).astype(np.float32)
    out = np.empty_like(mean)
    match(guessed * mean, chances[:, ::STRIDE, ::STRIDE], mean[::STRIDE, ::STRIDE], out, leeway=leeway)
    return out, mean, chances


def test_the_map_holds_the_expected_water_and_areas_where_the_mean_is_too_smooth():
    drawn, mean, chances = matched(log_medians((300, 300)))
    assert drawn.sum() / mean.sum() == pytest.approx(1, abs=0.04)
    for level in (3, 6, 9, 12, 15):
        assert (drawn >= LEVELS[level]).sum() / chances[level].sum() == pytest.approx(1, abs=0.12)
    assert (mean >= LEVELS[15]).sum() < 0.3 * chances[15].sum()


@pytest.mark.parametrize(("guessed", "water"), [(0.2, 1 / 1.1), (5, 1.1)])
def test_leeway_keeps_a_wrong_guess_near_the_expected_water_and_areas(guessed, water):
    drawn, mean, chances = matched(log_medians((300, 300)), guessed=guessed, leeway=1.5)
    assert drawn.sum() / mean.sum() == pytest.approx(water, abs=0.04)
    for level in (6, 9, 12, 15):
        assert 1 / 1.5 < (drawn >= LEVELS[level]).sum() / chances[level].sum() < 1.5


def test_the_best_guess_asks_less_of_a_chance_the_heavier_the_rain():
    centres = np.log(np.float32([[1e-4, 1e-3, 0.5, 2, 8]]))
    guesses = best_guess(2 * (centres - LOG_KNOTS[:, None, None]))[0]
    assert 0 < guesses[0] < guesses[1] < 0.04
    over_the_median = guesses[2:] / np.exp(centres[0, 2:])
    assert 1.2 < over_the_median[0] < over_the_median[1] < over_the_median[2] < 2.2


@pytest.mark.parametrize("leeway", [1, 1.5])
def test_the_map_has_no_plateaus(leeway):
    drawn, *_ = matched(log_medians((300, 300)), leeway=leeway)
    counts, _ = np.histogram(np.log(drawn[drawn > 0]), np.arange(-1.5, 2.6, 0.05))
    assert (counts[1:-1] < 1.25 * (counts[:-2] + counts[2:]) / 2).all()


def test_rain_far_away_changes_nothing():
    centres = log_medians((64, 900))
    stormy = centres + 3 * (np.arange(900) >= 512)
    np.testing.assert_allclose(matched(stormy)[0][:, :96], matched(centres[:, :512])[0][:, :96], rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (100, 100)])
@pytest.mark.parametrize("rate", [0.7, 3, 20])
def test_sure_and_even_rain_stays_what_it_is(shape, rate):
    np.testing.assert_allclose(matched(np.full(shape, np.log(rate)), 0.25)[0], rate, rtol=0.2)
