import numpy as np
import pytest

from rainahead.scores.bootstrap import draw_weights, with_interval


@pytest.mark.parametrize("blocks", [6, 10, 60])
def test_intervals_cover_the_truth_about_as_often_as_they_say(blocks):
    block_means = np.random.default_rng(0).normal(size=(blocks, 2000))
    resampled = draw_weights(blocks, resamples=1000, seed=0) @ block_means / blocks
    value, lower, upper = with_interval(resampled, blocks)
    np.testing.assert_allclose(value, block_means.mean(axis=0))
    assert 0.92 < ((lower < 0) & (upper > 0)).mean() < 0.97


def test_few_blocks_or_few_defined_resamples_give_no_interval():
    assert np.isnan(with_interval(draw_weights(4, resamples=1000, seed=0) @ np.ones((4, 1)), 4)[1:]).all()
    assert np.isnan(with_interval(np.array([[1.0], [1.0], [np.nan], [np.nan]]), 9)[1:]).all()
