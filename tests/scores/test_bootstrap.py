import numpy as np

from rainahead.scores.bootstrap import draw_weights, with_interval


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    block_means = np.random.default_rng(0).normal(size=(60, 1000))
    value, lower, upper = with_interval(draw_weights(60, resamples=1000, seed=0) @ block_means / 60)
    np.testing.assert_allclose(value, block_means.mean(axis=0))
    assert 0.92 < ((lower < 0) & (upper > 0)).mean() < 0.97


def test_few_blocks_or_few_defined_resamples_give_no_interval():
    assert np.isnan(with_interval(draw_weights(3, resamples=1000, seed=0) @ np.ones((3, 1)))[1:]).all()
    assert np.isnan(with_interval(np.array([[1.0], [1.0], [np.nan], [np.nan]]))[1:]).all()
