"""What a table leaves open is asked, all at once, with examples that are right for it."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import rainahead
from rainahead import RainaheadError

WINTER = (
    "time,temp,pressure,humidity,rain (in)\n01/02/2024 00:10,33,29.92,90,0\n01/02/2024 00:20,33,29.9,91,0.1\n"
)


def first_examples(message):
    """The first option that each question offers."""
    offers = [re.search(r'--[a-z-]+( (\w+=)?"[^"]*")?', line) for line in message.splitlines()]
    return [word for offer in offers if offer for word in shlex.split(offer[0])]


def test_every_question_comes_in_one_message_whose_examples_answer_it(run, tmp_path):
    (path := tmp_path / "winter.csv").write_text(WINTER)
    code, _, said = run("forecast", path)
    assert code == 1 and "4 questions" in said
    assert run("prepare", path, *first_examples(said), "-o", tmp_path / "a.nc")[0] == 0
    record = rainahead.read(tmp_path / "a.nc").isel(station=0, time=-1)
    found = [record[name].item() for name in ("temperature", "pressure", "humidity", "rain")]
    np.testing.assert_allclose(found, [273.706, 101_253, 91, 15.24], rtol=1e-5)
    assert "'humidity' to be in %" in record.attrs["notes"]


def test_33_degrees_are_never_guessed(logged):
    with pytest.raises(RainaheadError, match=r"temp:degC.*temp:degF"):
        rainahead.read(logged("10min", 3, temp=33.0, rain_mm=0.0))


def test_a_column_can_be_left_out_instead(logged):
    table = logged("10min", 3, temp=33.0, rain_mm=0.0)
    assert set(rainahead.read(table, column={"temperature": "none"})) == {"rain"}


def test_humidity_that_may_be_a_fraction_is_asked_about(logged):
    with pytest.raises(RainaheadError, match="rh:fraction"):
        rainahead.read(logged("10min", 3, rh=0.9))


def test_the_example_for_a_rate_is_a_rate(run, logged, tmp_path):
    logged("1min", 20, rain_intensity=6.0).to_csv(path := tmp_path / "a.csv", index=False)
    said = run("inspect", path)[2]
    assert "2.00 mm in all" in run("inspect", path, *first_examples(said))[1]
    with pytest.raises(RainaheadError, match=r"named like a rate.*rain_intensity:mm/h"):
        rainahead.read(path, column='rain="rain_intensity:mm"')


def test_the_questions_of_several_files_come_together_and_once(tmp_path):
    for day in (1, 2):
        times = pd.date_range(f"2024-06-0{day}", periods=3, freq="10min")
        pd.DataFrame({"time": times, "rain": 1.0}).to_csv(tmp_path / f"gauge_2024060{day}.csv", index=False)
    pd.DataFrame({"time": times, "ztd": 2.4}).to_csv(tmp_path / "receiver.csv", index=False)
    with pytest.raises(RainaheadError) as asked:
        rainahead.read(tmp_path)
    assert [str(asked.value).count(text) for text in ("`timezone=", "`units=", '"ztd:m"')] == [1, 1, 1]


def test_tenths_are_offered_where_nothing_else_fits(logged):
    with pytest.raises(RainaheadError, match=r'"T:0\.1degC"'):
        rainahead.read(logged("10min", T=[112, 180, 243]))
