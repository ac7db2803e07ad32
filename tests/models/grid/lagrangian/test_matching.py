import cv2
import numpy as np
import pytest
from scipy.special import ndtr

from rainahead.models.grid.lagrangian.matching import LEVELS, STRIDE, match

SPREAD = 1.0


def log_medians(shape, seed=0):
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal(shape), (0, 0), 4)
    return smooth / 0.07 * 0.8


def matched(centres, spread=SPREAD):
    """The map of cells whose rain is log-normal, and their means and chances."""
    mean = np.exp(centres + spread**2 / 2).astype(np.float32)
    chances = ndtr((centres - np.log(LEVELS)[:, None, None]) / spread).astype(np.float32)
    out = np.empty_like(mean)
    match(mean, chances[:, ::STRIDE, ::STRIDE], mean[::STRIDE, ::STRIDE], out)
    return out, mean, chances


def test_the_map_holds_the_expected_water_and_areas_where_the_mean_is_too_smooth():
    drawn, mean, chances = matched(log_medians((300, 300)))
    assert drawn.sum() / mean.sum() == pytest.approx(1, abs=0.04)
    for level in (3, 6, 9, 12, 15):
        assert (drawn >= LEVELS[level]).sum() / chances[level].sum() == pytest.approx(1, abs=0.12)
    assert (mean >= LEVELS[15]).sum() < 0.3 * chances[15].sum()


def test_the_map_has_no_plateaus():
    drawn, *_ = matched(log_medians((300, 300)))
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
