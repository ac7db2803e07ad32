import numpy as np
import pytest

from rainahead.scores.calibration import Calibration, fit_cut


def csi(said, happened, weights):
    return weights[said & happened].sum() / weights[said | happened].sum()


@pytest.mark.parametrize("seed", range(5))
def test_no_cut_has_a_better_csi(seed):
    random = np.random.default_rng(seed)
    chance, weights = random.random(300).round(2), random.random(300)
    happened = random.random(300) < chance**2
    best = max(csi(chance >= cut, happened, weights) for cut in chance)
    assert csi(chance >= fit_cut(chance, happened, weights), happened, weights) == pytest.approx(best)


def test_cut_ignores_unknown_cases_and_has_a_default():
    assert fit_cut(np.array([0.1, 0.3, np.nan, 0.2]), np.array([0, 1, 0, np.nan])) == pytest.approx(0.2)
    assert fit_cut(np.array([0.1, 0.3]), np.array([False, False])) == 0.5


def test_calibration_undoes_a_distortion_and_is_stored_as_numbers():
    random = np.random.default_rng(0)
    true = random.beta(0.5, 3, 50_000)
    overweighted = 5 * true / (5 * true + 1 - true)
    fitted = Calibration.fit(overweighted, random.random(true.size) < true)
    restored = Calibration.model_validate_json(fitted.model_dump_json())
    assert np.abs(restored(overweighted) - true).max() < 0.03
    assert (np.diff(restored(np.linspace(0, 1, 101))) >= 0).all()


def test_few_cases_leave_probabilities_nearly_alone():
    chance = np.array([0.01, 0.02, 0.3])
    assert Calibration.fit(chance, np.zeros(3))(chance) == pytest.approx(chance, rel=0.4)
    assert Calibration.fit(np.array([]), np.array([]))(chance) == pytest.approx(chance)
