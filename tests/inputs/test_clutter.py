import pickle

import numpy as np
import pytest
from generated import drifting_grid

import rainahead
from rainahead.formats.grid.series import lazy_variable
from rainahead.inputs.clutter import with_clutter_removed
from rainahead.models.grid.convgru import ConvGRU
from rainahead.models.persistence import Persistence
from rainahead.physics.clutter import without_clutter


@pytest.fixture
def cluttered():
    radar = drifting_grid(40, (64, 80))
    radar["rain"][:, 30:34, 38:43] = 300
    return radar


@pytest.mark.parametrize(
    "part",
    [{}, {"time": 3}, {"time": [9, 2], "y": slice(31, 33), "x": slice(40, 60)}, {"x": [79, 0, 40]}],
    ids=str,
)
def test_any_part_is_that_of_the_whole_cleaned_frames(cluttered, part):
    expected = cluttered["rain"].copy(data=without_clutter(cluttered["rain"].values))
    assert expected.max() < 100
    cleaned = pickle.loads(pickle.dumps(with_clutter_removed(cluttered)))
    np.testing.assert_array_equal(cleaned["rain"].isel(part), expected.isel(part))


def test_only_the_frames_that_are_used_are_read(cluttered):
    rain, asked = cluttered["rain"].values, []

    def take(*positions):
        asked.append(positions[0].tolist())
        return rain[np.ix_(*positions)]

    cleaned = with_clutter_removed(cluttered.assign(rain=lazy_variable(take, rain.shape, {})))
    assert cleaned["rain"][5:7].max() < 100
    assert asked == [[5, 6]]


def test_training_and_its_scores_get_clean_rain(cluttered, monkeypatch, tmp_path):
    fit, highest = ConvGRU.fit.__func__, []

    def watched(kind, train, validation, settings):
        highest.extend(float(record["rain"].max()) for record in (*train, *validation))
        return fit(kind, train, validation, settings)

    monkeypatch.setattr(ConvGRU, "fit", classmethod(watched))
    rainahead.train(cluttered, "convgru", steps=1, lead="5min", channels=4, output=tmp_path)
    assert len(highest) == 2 and max(highest) < 100
    provenance = rainahead.load(tmp_path).provenance
    assert provenance.inputs.cleaned
    rmse = next(row for row in provenance.scores if (row["model"], row["score"]) == ("convgru", "rmse"))
    assert rmse["value"] < 0.5 * 300 * (20 / (64 * 80)) ** 0.5


def test_raw_turns_cleaning_off_in_training(cluttered, monkeypatch):
    highest = []

    def watched(kind, train, validation, settings):
        highest.extend(float(record["rain"].max()) for record in (*train, *validation))
        return kind()

    monkeypatch.setattr(Persistence, "fit", classmethod(watched))
    assert not rainahead.train(cluttered, "persistence", lead="5min", raw=True).provenance.inputs.cleaned
    assert highest == [300, 300]
