import numpy as np

from rainahead.physics.reflectivity import rain_rate_mmh


def test_it_inverts_the_relation():
    rates = np.array([0.1, 1, 50])
    np.testing.assert_allclose(rain_rate_mmh(10 * np.log10(316 * rates**1.5), (316, 1.5)), rates)


def test_no_echo_is_dry_and_unseen_stays_unseen():
    np.testing.assert_array_equal(rain_rate_mmh(np.array([-np.inf, -32, np.nan])), [0, 0, np.nan])
