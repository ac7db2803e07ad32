import numpy as np
import pytest
from generated import drifting_rain

from rainahead.physics.advection import advect
from rainahead.physics.motion import Motion, estimate_motion


def velocity_of(rain, **scales):
    return estimate_motion(rain, **{"step_minutes": 5, "cell_km": 1} | scales).on_blocks(1)


@pytest.mark.parametrize(
    ("shape", "down_right", "scales"),
    [
        ((21, 21), (0.5, -1.0), {"step_minutes": 60, "cell_km": 27}),
        ((150, 203), (-2.0, 3.5), {}),
        ((200, 200), (7.0, -6.0), {"step_minutes": 10}),
        ((12, 200), (0.0, 1.5), {}),
    ],
)
def test_finds_a_steady_drift(shape, down_right, scales):
    velocity = velocity_of(drifting_rain(4, shape, velocity=down_right), **scales)
    assert velocity.shape == (*shape, 2)
    np.testing.assert_allclose(np.median(velocity, axis=(0, 1))[::-1], down_right, atol=0.15)


def test_two_rain_areas_keep_their_own_motion_and_lend_it_to_dry_cells():
    rain = np.zeros((4, 260, 160), np.float32)
    rain[:, :90] = drifting_rain(4, (90, 160), velocity=(0, 2))
    rain[:, 170:] = drifting_rain(4, (90, 160), velocity=(0, -2), seed=1)
    rightward = velocity_of(rain)[..., 0].mean(axis=1)
    np.testing.assert_allclose(rightward[[40, 220]], [2, -2], atol=0.25)
    assert rightward[100] > 0.8
    assert rightward[160] < -0.8


def test_neither_the_edge_of_coverage_nor_a_lost_frame_holds_the_rain_back():
    rain = drifting_rain(4, (120, 120), velocity=(1, 2))
    rain[:, np.hypot(*np.mgrid[-60:60, -60:60]) > 35] = np.nan
    rain[2] = np.nan
    np.testing.assert_allclose(velocity_of(rain)[30:90, 30:90].mean(axis=(0, 1)), [2, 1], atol=0.15)


def test_advection_moves_by_whole_cells_exactly_and_does_not_widen_holes():
    rain = drifting_rain(1, (30, 41))[0]
    rain[10, 10] = np.nan
    moved = np.empty((2, 30, 41), np.float32)
    advect(rain, Motion(np.full((15, 21, 2), (2, 1), np.float32), 2, rain.shape), [1, 3], moved)
    np.testing.assert_allclose(moved[1, 3:, 6:], rain[:-3, :-6], atol=1e-5)
    assert np.isnan(moved[1, :3]).all()
    assert np.isnan(moved[1, :, :6]).all()


def test_trajectories_follow_a_rotation():
    y, x = np.mgrid[-50:51, -50:51].astype(np.float32)
    turn = np.float32(np.pi / 2 / 12)
    rain = np.exp(-((x - 30) ** 2 + y**2) / 20)
    moved = np.empty((1, 101, 101), np.float32)
    advect(rain, Motion(np.stack([-y * turn, x * turn], axis=-1), 1, rain.shape), [12], moved)
    assert np.unravel_index(np.nanargmax(moved), rain.shape) == (80, 50)
