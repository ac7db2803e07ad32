import re

import numpy as np
import pandas as pd
import pytest
from generated import drifting_grid, grid_of, stormy_stations

import rainahead
from rainahead.models.interface import Provenance
from rainahead.models.persistence import Persistence
from rainahead.models.resolve import resolve_model
from rainahead.report.ranking import ranking
from rainahead.report.tables import number, rows_where
from rainahead.verification.comparison import compare


class Trained(Persistence):
    provenance = Provenance(
        notes=("Optimistic: <b>random</b> blocks.",),
        curves=(
            {"step": 1, "training": 0.9, "validation": None},
            {"step": 2, "training": 0.5, "validation": 0.6},
        ),
    )


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    label = '=1+1;<script>$\\x$"'
    scores = rainahead.verify(drifting_grid(16, (16, 20)), {label: Trained()}, lead="10min", output=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "Optimistic: &lt;b&gt;random" in page
    assert {source[:11] for source in re.findall(r'src="([^"]*)"', page)} == {"data:image/"}
    for title in ("Skill against lead", "Performance diagram", "Power spectrum", "Training of", "13 scored"):
        assert title in page
    saved = pd.read_csv(tmp_path / "scores.csv")
    assert saved["model"][0] == f"'{label}"
    np.testing.assert_allclose(saved["value"], scores["value"])


def test_a_station_report_has_series_scatter_and_storms(tmp_path):
    record = stormy_stations(days=6).assign_coords(station=["<i>$x^$"])
    rainahead.verify(record, "persistence", variables="total", output=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in ("&lt;i&gt;$x^$: total at +1h", "persistence: total at +1h", "Storms detected"):
        assert text in page


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("shape", [(3, 1, 9), (8, 6, 6)])
def test_a_dry_tiny_grid_gets_a_report(tmp_path, run, shape):
    grid_of(np.zeros(shape, np.float32)).to_netcdf(tmp_path / "dry.nc")
    code, out, _ = run(
        "verify", tmp_path / "dry.nc", "--model", "persistence", "--lead", "5min", "-o", tmp_path
    )
    assert code == 0
    assert re.search(r"CSI >= 0.5 +n/a +n/a", out)
    assert (tmp_path / "report.html").is_file()


def test_probabilities_of_an_event_that_never_came_can_be_drawn(tmp_path):
    record = drifting_grid(8, (16, 20))
    made = rainahead.forecast(record, "persistence", at=record["time"].values[4], lead="5min")
    members = made["rain"].expand_dims(realization=3).to_dataset(name="rain_members")
    rainahead.verify(record, forecast=members, thresholds=[0.5, 500], output=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for title in ("Reliability", "ROC", "Rank histogram"):
        assert f"<h5>{title}</h5>" in page
    assert "roc_pod" in set(pd.read_csv(tmp_path / "diagrams.csv")["score"])


class Shipped(Persistence):
    @property
    def provenance(self):
        return Provenance(curves=resolve_model("lagrangian").provenance.curves)


def test_the_report_names_the_best_model_and_shows_the_paired_differences(tmp_path, run):
    scores = rainahead.verify(
        drifting_grid(30, (32, 40)),
        {"still": Shipped()},
        lead="10min",
        reference="persistence",
        output=tmp_path,
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        "extrapolation scores best, in CSI, RMSE and Brier score. The paired 95% intervals tell it from"
        in page
    )
    (row,) = rows_where(scores, model="extrapolation", score="rmse").itertuples()
    interval = f"{number(row.difference_lower)} to {number(row.difference_upper)}"
    assert f"<b>{number(row.difference)}</b><small>{interval}</small>" in page
    assert f"the difference is {number(row.difference)} ({interval})" in page
    assert "Training" not in page
    assert "SAL location" in page
    pd.read_csv(tmp_path / "scores.csv").to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False)
    assert run("plot", tmp_path / "diagrams.csv", "--draw", "spectrum", "-o", tmp_path / "mae.svg")[0] == 0
    assert run("plot", tmp_path / "saved.csv", "--draw", "mae", "-o", tmp_path / "mae.svg")[0] == 0
    assert ">still</text>" in (tmp_path / "mae.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("frames", "doubt"),
    [
        (30, "intervals do not tell twin from extrapolation in CSI, RMSE or Brier"),
        (8, "too few cases to tell"),
    ],
)
def test_the_report_says_when_the_cases_do_not_tell_models_apart(frames, doubt):
    models = {"twin": resolve_model("extrapolation")}
    assert doubt in ranking(compare([drifting_grid(frames, (32, 40))], models, lead="10min"), "rain")[0]
