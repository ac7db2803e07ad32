import tracemalloc

import dask.array
import numpy as np
import pandas as pd
import pytest
from generated import grid_of

from rainahead.data.needs import Needs
from rainahead.data.splits import split_records
from rainahead.models.grid.sampling import Sampler

NEEDS = Needs(kind="grid", history=3, least_history=2)


def numbered(frames, shape):
    """Each frame holds its own number."""
    return grid_of(np.arange(frames, dtype=np.float32)[:, None, None] * np.ones(shape, np.float32), step="1h")


def sampler(records, **options):
    return Sampler(records, NEEDS, **{"steps": 2, "batch": 8, "crop": 16} | options)


@pytest.mark.parametrize("memory_bytes", [2**29, 200_000])
@pytest.mark.parametrize("shape", [(10, 12), (40, 20)])
def test_targets_follow_their_history_and_stay_in_the_part(shape, memory_bytes):
    hours = {"lead": pd.Timedelta("2h"), "history": pd.Timedelta("9h")}
    (part,) = split_records([numbered(1500, shape)], method="weeks", **hours).validation
    own = set(part["rain"].values[part["in_part"].values, 0, 0])
    drawing = sampler([part], memory_bytes=memory_bytes)
    for number in range(0, 90, 9):
        history, targets = drawing.batch(number)
        runs = np.concatenate([history["rain"], targets], axis=1)[:, :, 0, 0]
        assert np.nanmax(np.abs(np.diff(runs) - 1)) == 0
        assert set(runs[:, 3:][np.isfinite(runs[:, 3:])]) <= own


def test_a_number_gives_the_same_batch_in_any_order():
    first, second = (sampler([numbered(300, (30, 30))], memory_bytes=300_000) for _ in range(2))
    late = first.batch(500)[1]
    for number in (3, 250):
        assert not np.array_equal(second.batch(number)[1], late)
    np.testing.assert_array_equal(second.batch(500)[1], late)


@pytest.mark.parametrize("memory_bytes", [2**29, 20_000])
def test_no_case_is_lost_where_shards_meet(memory_bytes):
    drawing = sampler([numbered(120, (10, 10))], batch=4, memory_bytes=memory_bytes)
    issued = [drawing.batch(number)[0]["rain"][:, -1, 0, 0] for number in range(900)]
    assert set(np.ravel(issued)) == set(range(1, 118))


def test_records_of_different_grids_are_all_drawn():
    drawing = sampler([numbered(30, (5, 7)), numbered(9, (40, 20))])
    assert {drawing.batch(number)[1].shape for number in range(20)} == {(8, 2, 5, 7), (8, 2, 16, 20)}


def test_crops_favour_rain_and_avoid_what_is_not_seen():
    rain = np.zeros((8, 160, 160), np.float32)
    rain[:, :16, :16], rain[:, 80:] = 5, np.nan

    def share(has, **options):
        return (
            has(sampler([grid_of(rain)], batch=200, **options).batch(0)[0]["rain"][:, -1]).any((1, 2)).mean()
        )

    assert share(lambda crops: crops > 0, rain_share=0.7) > 0.6 > 0.1 > share(lambda crops: crops > 0)
    assert share(np.isfinite) == 1


def test_a_long_lazy_record_streams_in_flat_memory_and_is_covered():
    frames = dask.array.arange(2000, chunks=24, dtype="f4")[:, None, None] * np.ones((70, 70), "f4")
    record = grid_of(frames, step="1h")
    record.isel(time=[0]).compute()  # so that dask's imports are not counted
    tracemalloc.start()
    drawing = sampler([record], crop=64, memory_bytes=record.nbytes // 10, batch=32)
    issued = [
        drawing.batch(number)[0]["rain"][:, -1, 0, 0].copy() for number in range(drawing.batches_per_epoch)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    held = drawing.shards[0][0].values.nbytes  # by PyTorch, which is not traced
    assert held <= record.nbytes // 10
    assert peak + held < record.nbytes / 2
    assert np.histogram(issued, bins=10, range=(0, 2000))[0].min() > 100
