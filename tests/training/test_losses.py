import numpy as np
import pytest
import torch
from scipy import ndimage

from rainahead.training.gradients import Gradient
from rainahead.training.losses import LOSSES, mse, pair_crps, rain_weighted_mse, sobel

EVERY_LOSS = [*LOSSES.values(), lambda predicted, target: pair_crps(predicted, predicted / 2, target)]


def test_sobel_matches_scipy():
    field = np.random.default_rng(0).random((6, 7))
    expected = [ndimage.sobel(field, axis=axis)[1:-1, 1:-1] for axis in (1, 0)]
    np.testing.assert_allclose(sobel(torch.tensor(field)), expected, atol=1e-12)


def test_values_by_hand():
    predicted, target = torch.tensor([1.0, 1.0, 9.0]), torch.tensor([0.0, 3.0, np.nan])
    assert mse(predicted, target) == 2.5
    assert rain_weighted_mse(predicted, target) == 8.5
    assert pair_crps(predicted, torch.tensor([-2.0, 2.0, 0.0]), target) == 0.5


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_unseen_cells_never_reach_a_loss(loss):
    target = torch.rand(2, 9, 9, generator=torch.Generator().manual_seed(0))
    target[:, 2:4, 3] = target[0, 7, 7] = np.nan
    predicted = torch.full_like(target, 0.3, requires_grad=True)
    loss(predicted, target).backward()
    assert loss(predicted, target) == loss(predicted + 50 * target.isnan(), target)
    assert predicted.grad.isfinite().all() and predicted.grad.any()
    assert not predicted.grad[target.isnan()].any()


@pytest.mark.parametrize("loss", EVERY_LOSS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (5, 5)])
def test_nothing_seen_gives_zero(loss, shape):
    assert loss(torch.ones(shape), torch.full(shape, np.nan)) == 0


@pytest.mark.parametrize(
    ("combine", "expected"),
    [("weights", [1, 2]), ("normalised", [3 / 3 - 2 / 1, 2 / 1]), ("surgery", [1.5, 3.5])],
)
def test_three_ways_to_combine_losses(combine, expected):
    point = torch.tensor([1.0, 2.0], requires_grad=True)
    gradient = Gradient([point])
    total = gradient.compute({"a": 3 * point[0], "b": point[1] - point[0]}, {"b": 2}, combine)
    assert total == 5
    np.testing.assert_allclose(point.grad, expected)
