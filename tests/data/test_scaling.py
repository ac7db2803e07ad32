import numpy as np
import pytest
from generated import grid_of

from rainahead.data import scaling
from rainahead.data.scaling import Scale, Summary, spread_runs, summarise


def scale_of(name, values):
    summary = Summary()
    for part in np.array_split(np.float32(values), 2):
        summary.add(part)
    return Scale.of(name, summary)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("rain", [0, np.e - 1, np.nan], [0, 1, np.nan]),
        ("wind_u", [-8, 2, 4], [-1, 0.25, 0.5]),
        ("wind_v", [-1, 2, 4], [-0.25, 0.5, 1]),
        ("temperature", [280, 280, np.nan, 290, 290], [-1, -1, np.nan, 1, 1]),
        ("pressure", [90_000, 95_000, 100_000], [0, 0.5, 1]),
        ("cloud_cover", [0.2, 0.4], [0.2, 0.4]),
        ("anything", [1, 1, 5, 5], [-1, -1, 1, 1]),
        ("pressure", [100_000, 100_000], [0, 0]),
    ],
)
def test_each_variable_has_the_papers_scaling(name, values, expected):
    scale = scale_of(name, values)
    np.testing.assert_allclose(scale.apply(np.float32(values)), expected, atol=1e-6)


def test_a_fill_value_is_held_within_bounds():
    assert scale_of("temperature", [280, 290]).apply(np.float32([-9999, np.inf])).tolist() == [-10, 10]


def test_a_large_record_is_sampled_evenly(monkeypatch):
    record = grid_of(np.arange(2400, dtype=np.float32)[:, None, None] * np.ones((4, 4)))
    monkeypatch.setattr(scaling, "_MOST_BYTES_READ", record.nbytes // 4)
    assert sum(run.sizes["time"] for run in spread_runs([record])) == 600
    assert summarise([record], ["rain"])["rain"].mean == pytest.approx(1200, rel=0.05)
