import numpy as np
import pytest
from generated import stormy_stations

import rainahead
from rainahead.inputs.gradient import GRADIENTS, with_pwv_gradient

NORTH_KM, EAST_KM = np.array([0, 30, -10, 5.0]), np.array([0, 5, 25, -20.0])
HEIGHT_M = np.array([0, 600, 50, 200.0])


def network(days=1):
    return stormy_stations(days, 4).assign_coords(
        latitude=("station", NORTH_KM / 111.2),
        longitude=("station", EAST_KM / 111.2),
        height=("station", HEIGHT_M),
    )


def test_a_network_gives_the_slope_whatever_the_heights_while_three_receivers_report():
    record = network()
    record["pwv"][:] = (30 + 0.05 * NORTH_KM - 0.02 * EAST_KM) * np.exp(-HEIGHT_M / 2000)
    record["pwv"][1, 3] = record["pwv"][2, 2:] = np.nan
    slopes = with_pwv_gradient(record)[list(GRADIENTS)].isel(station=0).to_array().values
    np.testing.assert_allclose(slopes[:, :2], [[5, 5], [-2, -2]], atol=1e-3)
    assert np.isnan(slopes[:, 2]).all()


def test_receivers_on_a_line_or_far_apart_give_none():
    far = network().assign_coords(latitude=("station", NORTH_KM), longitude=("station", EAST_KM))
    for record in (stormy_stations(1, 4), far):
        assert GRADIENTS[0] not in with_pwv_gradient(record)


def test_a_delay_gradient_of_one_millimetre_is_about_eight_per_100_km():
    record = stormy_stations(1)
    found = with_pwv_gradient(
        record.assign(gradient_north=record["pwv"] * 0 + 1, gradient_east=record["pwv"] * 0)
    )
    assert [float(found[name][0, 0]) for name in GRADIENTS] == pytest.approx([7.8, 0], abs=0.1)


def test_training_and_forecasts_make_the_gradient_themselves():
    record = network(15)
    model = rainahead.train(record, steps=3, targets="total")
    assert model.provenance.scores
    assert GRADIENTS[0] in rainahead.forecast(record, model)["inputs"].values[0]
