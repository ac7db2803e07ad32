import numpy as np
from generated import drifting_grid

import rainahead


def test_follows_a_drift_and_says_where_it_knows_nothing():
    record = drifting_grid(10, (64, 80), velocity=(1, 2))
    made = rainahead.forecast(
        record, "extrapolation", at=record["time"].values[3], lead="30min", variables="rain,total,motion"
    )
    truth = record["rain"].values[4:]
    assert np.nanmean(np.abs(made["rain"].values - truth)) < 0.05 * truth.mean()
    assert made["rain"][-1, :, :11].isnull().all()
    np.testing.assert_allclose(
        made["total"][-1, 20:, 20:], truth.sum(axis=0)[20:, 20:] / 12, atol=0.1, rtol=0.05
    )
    np.testing.assert_allclose(
        [made["motion_u"].mean(), made["motion_v"].mean()], [2000 / 300, -1000 / 300], rtol=0.03
    )


def test_an_unseen_newest_frame_is_bridged_by_moving_the_one_before():
    record = drifting_grid(6, (64, 80), velocity=(1, 2))
    late = record.isel(time=slice(5)).copy(deep=True)
    late["rain"][-1] = np.nan
    error = rainahead.forecast(late, "extrapolation", lead="5min")["rain"][0] - record["rain"].values[5]
    assert abs(error).mean() < 0.05 * record["rain"].mean()
