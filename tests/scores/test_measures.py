"""Every score against pysteps, `scores` or its definition."""

import numpy as np
import pytest
import xarray as xr
from generated import drifting_rain
from scipy.ndimage import maximum_filter

from rainahead.scores.bootstrap import resample
from rainahead.scores.events import reaches
from rainahead.scores.measures import DIAGRAMS, SCORES, WAVELENGTHS
from rainahead.scores.sums import Outlook, Truth, add, sums_of

THRESHOLDS, SCALES = (0.5, 2.0), (4, 5, 17)


def statistics(observed, best, *, scored=None, **parts):
    scored = ~np.isnan(observed) if scored is None else scored
    return sums_of(
        Outlook(best, parts.pop("mean", best), **parts), Truth(observed, scored, THRESHOLDS, SCALES)
    )


def measure(*sums):
    totals = resample(sums, np.ones((1, len(sums))))
    return {m.name: m.formula(totals)[0] for m in SCORES + DIAGRAMS if m.needs in totals}


@pytest.fixture(scope="module")
def case():
    """Three observed maps, six members for each, and all their scores."""
    rain = drifting_rain(9, (40, 50))
    observed = rain[6:]
    members = np.stack([rain[n : n + 3] * np.float32(0.8 + 0.1 * n) for n in range(6)])
    chance = np.stack([(members >= threshold).mean(axis=0, dtype=np.float32) for threshold in THRESHOLDS])
    return (
        observed,
        members,
        chance,
        measure(statistics(observed, members[3], members=members, probability=chance)),
    )


def test_amounts_and_events_match_pysteps(case):
    verification = pytest.importorskip("pysteps.verification")
    observed, members, _, ours = case
    theirs = verification.det_cont_fct(members[3], observed, ["RMSE", "MSE", "MAE", "ME", "RV", "corr_p"])
    names = {"rmse": "RMSE", "mse": "MSE", "mae": "MAE", "bias": "ME", "r2": "RV", "correlation": "corr_p"}
    assert {name: float(ours[name]) for name in names} == pytest.approx(
        {k: float(theirs[v]) for k, v in names.items()}, 1e-4
    )
    for row, threshold in enumerate(THRESHOLDS):
        theirs = verification.det_cat_fct(members[3], observed, threshold)
        for name, other in {
            "csi": "CSI",
            "pod": "POD",
            "far": "FAR",
            "ets": "GSS",
            "frequency_bias": "BIAS",
        }.items():
            assert ours[name][row] == pytest.approx(theirs[other])
        for column, scale in enumerate(SCALES):
            state = verification.fss_init(threshold, scale)
            for forecast, truth in zip(members[3], observed, strict=True):
                verification.fss_accum(state, forecast, truth)
            assert ours["fss"][row, column] == pytest.approx(verification.fss_compute(state))


def test_probabilities_and_members_match_scores(case):
    probability = pytest.importorskip("scores.probability")
    observed, members, chance, ours = case
    truth, ensemble = (
        xr.DataArray(observed.ravel(), dims="cell"),
        xr.DataArray(members.reshape(6, -1), dims=("m", "cell")),
    )
    assert ours["crps"] == pytest.approx(
        probability.crps_for_ensemble(ensemble, truth, "m", method="fair").item(), 1e-5
    )
    for row, threshold in enumerate(THRESHOLDS):
        stated, came = xr.DataArray(chance[row].ravel(), dims="cell"), (truth >= threshold).astype(float)
        assert ours["brier"][row] == pytest.approx(probability.brier_score(stated, came).item(), 1e-5)
        curve = probability.roc_curve_data(stated, came, np.arange(0, 1.01, 0.05).clip(max=1))
        assert ours["roc_area"][row] == pytest.approx(curve["AUC"].item(), 1e-6)


def test_scores_without_a_peer_match_their_definitions(case):
    observed, members, chance, ours = case
    best = members[3].astype(float)
    uncentred = (best * observed).sum() / np.sqrt((best**2).sum() * (observed**2).sum())
    assert ours["uncentred_correlation"] == pytest.approx(uncentred, 1e-5)
    spread = np.sqrt(members.var(axis=0, ddof=1).mean())
    error = np.sqrt(((members.mean(axis=0) - observed) ** 2).mean())
    assert (ours["spread"], ours["spread_error_ratio"]) == pytest.approx(
        (spread, (7 / 6) ** 0.5 * spread / error), 1e-5
    )
    said, came = (maximum_filter(field, (1, 5, 5), mode="constant") >= 2 for field in (best, observed))
    assert ours["pooled_csi"][1, 1] == pytest.approx((said & came).sum() / (said | came).sum())
    for tenth, share in ((0, 0), (1, 1 / 6), (5, 0.5), (9, 1)):
        stated = np.isclose(chance[0], share)
        assert ours["reliability_cells"][0, tenth] == stated.sum()
        assert ours["reliability_forecast"][0, tenth] == pytest.approx(share, abs=1e-6)
        assert ours["reliability_observed"][0, tenth] == pytest.approx((observed[stated] >= 0.5).mean())


def test_ranks_match_pysteps_where_nothing_ties(case):
    verification = pytest.importorskip("pysteps.verification")
    draws = np.random.default_rng(0).gamma(2, size=(6, 1, 30, 30)).astype(np.float32)
    ours = measure(statistics(1.5 * draws[0], draws[1], members=draws[1:]))
    assert ours["rank_share"] == pytest.approx(
        verification.rankhist(draws[1:, 0], 1.5 * draws[0, 0], X_min=0.0)
    )


def test_a_reliable_ensemble_has_flat_ranks_despite_dry_ties():
    draws = np.random.default_rng(0).normal(size=(9, 100_000)).clip(0).astype(np.float32)
    ours = measure(statistics(draws[0], draws[1], members=draws[1:]))
    assert ours["rank_share"] == pytest.approx(1 / 9, abs=0.004)
    assert ours["spread_error_ratio"] == pytest.approx(1, abs=0.02)


def test_the_spectrum_finds_a_wave_and_its_power():
    wave = np.broadcast_to(1 + np.sin(2 * np.pi * np.arange(64) / 8), (1, 64, 64)).astype(np.float32)
    ours = measure(statistics(wave, wave / 2))
    peak = np.nanargmax(ours["observed_power"])
    assert WAVELENGTHS[peak] == pytest.approx(8)
    assert ours["power_ratio"][peak] == pytest.approx(0.25)


def test_batches_add_up_to_the_whole(case):
    observed, members, chance, whole = case
    parts = [
        statistics(observed[n], members[3, n], members=members[:, n], probability=chance[:, n])
        for n in (slice(0, 1), slice(1, 3))
    ]
    for name, value in measure(add(parts)).items():
        np.testing.assert_allclose(value, whole[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_a_certain_forecast_scores_like_probabilities_of_zero_and_one(case):
    observed, members, _, _ = case
    certain = np.stack([members[0] >= threshold for threshold in THRESHOLDS]).astype(np.float32)
    stated, stood_in = statistics(observed, members[0], probability=certain), statistics(observed, members[0])
    for name in ("brier", "bin_cells", "bin_events", "bin_probability"):
        np.testing.assert_array_equal(stood_in[name], stated[name])


def test_forecasts_for_unseen_cells_change_nothing(case):
    observed, members, chance, _ = case
    observed, wild = observed.copy(), members.copy()
    observed[:, 5:20, 10:30], wild[:, :, 5:20, 10:30] = np.nan, 99
    plain, changed = (
        statistics(observed, own[0], members=own, probability=chance) for own in (members, wild)
    )
    assert plain["cells"] == 3 * (40 * 50 - 300)
    for name, value in plain.items():
        np.testing.assert_array_equal(changed[name], value, err_msg=name)


def test_a_missing_forecast_is_dry_and_counted():
    ours = measure(statistics(np.float32([3, 3, 0, np.nan]), np.float32([3, np.nan, np.nan, np.nan])))
    assert (ours["csi"][0], ours["mae"], ours["missing_share"]) == pytest.approx((0.5, 1, 2 / 3))


def test_a_score_with_no_cases_is_nan():
    dry = np.zeros((1, 8, 8), np.float32)
    ours = measure(statistics(dry, dry))
    for name in ("csi", "pod", "far", "ets", "fss", "pooled_csi", "r2", "correlation", "roc_area"):
        assert np.isnan(ours[name]).all(), name
    assert np.isnan(measure(statistics(dry * np.nan, dry))["rmse"])
    assert np.isnan(measure(statistics(dry + np.float32(0.1), dry + np.float32(0.3)))["correlation"])


def test_packed_values_reach_their_own_threshold_but_not_the_next():
    steps = np.arange(1, 4000)
    packed = steps.astype(np.float32) * np.float32(0.05)
    summed = sum([packed] * 12) * np.float32(1 / 12)
    for values in (packed, summed):
        assert reaches(values, steps / 20).all()
        assert not reaches(values, (steps + 1) / 20).any()
