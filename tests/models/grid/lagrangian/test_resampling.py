import numpy as np
import pytest
from generated import drifting_grid, drifting_rain, grid_of

import rainahead

ASKED = {"lead": "20min", "every": "10min", "variables": "rain,rain_mean,rain_probability,total,motion"}


def test_cells_of_100_m_get_the_forecast_of_the_same_rain_on_coarser_ones():
    rain = drifting_rain(10, (40, 48), velocity=(1, 2))
    fine = rain.repeat(3, axis=1).repeat(3, axis=2)[:, :-1, :-2]
    made = rainahead.forecast(grid_of(fine, cell_m=100), members=2, **ASKED)
    expected = rainahead.forecast(grid_of(rain, cell_m=300), members=2, **ASKED)
    assert made["rain_members"].shape == (2, 2, 119, 142)
    for name, values in made.data_vars.items():
        pooled = values.coarsen(y=3, x=3, boundary="pad").mean().values
        assert abs(pooled - expected[name].values).mean() < 0.12 * abs(expected[name]).mean(), name


@pytest.mark.parametrize(("step", "frames"), [("30s", 4), ("1min", 2)])
def test_fast_radar_gets_every_step_and_agrees_with_its_slower_copy(step, frames):
    rain = drifting_rain(9 * frames + 1, (40, 48), velocity=(0, 0.5))
    fast = grid_of(rain, step=step)
    slow = grid_of(rain[::frames], step="2min")
    made, expected = (rainahead.forecast(record, **ASKED) for record in (fast, slow))
    for name in ("rain", "rain_probability", "motion_u"):
        np.testing.assert_allclose(made[name], expected[name], rtol=0.02, atol=0.01)
    assert 0.9 < made["total"][-1].mean() / expected["total"][-1].mean() < 1.1
    first = rainahead.forecast(fast, lead="2min")["rain_mean"]
    assert len(first) == frames
    assert np.corrcoef(first[0, :, 9:].values.ravel(), rain[-1, :, 9:].ravel())[0, 1] > 0.9


def test_fast_radar_needs_two_of_the_frames_that_are_used():
    with pytest.raises(rainahead.RainaheadError, match="needs 5 of the last 37 frames"):
        rainahead.forecast(drifting_grid(3, step="30s"))
