"""What the station benchmarks share: each station's own models, scored together on the test periods."""

import copy
import logging
from collections import Counter
from functools import cached_property
from pathlib import Path

import pandas as pd

import rainahead
from benchmarks.measure import arguments
from rainahead.data.request import make_request
from rainahead.models.persistence import Persistence
from rainahead.models.station.local_climate import CLIMATE
from rainahead.verification.trial import Method, Trial, choose_cases
from rainahead.verification.verification import run_trials
from scripts.ship_boosted import POSITIONS, TEST_FROM, before_test, read_station

GAUGE, RECEIVER = ("rain", "rain_peak"), ("pwv", "ztd")
POOLED = "pooled"


class Bench:
    def __init__(self, description):
        parser = arguments(description)
        parser.add_argument("--models", type=Path, help="a folder that keeps trained models between runs")
        given = parser.parse_args()
        logging.getLogger("rainahead").setLevel(logging.ERROR)
        self.data, self.folder, self.models = given.data, given.models, {}

    @cached_property
    def records(self):
        return {name: read_station(self.data, name) for name in POSITIONS}

    def kept(self, label, fit):
        if label not in self.models:
            is_saved = self.folder and (self.folder / label).is_dir()
            self.models[label] = rainahead.load(self.folder / label) if is_saved else fit()
            if self.folder and not is_saved:
                self.models[label].save(self.folder / label)
        return self.models[label]

    def own(self, station, model, *, label="", start=None, **settings):
        """Trained on what precedes the station's test period."""
        record = before_test(self.records[station]).sel(time=slice(start, None))
        return self.kept(
            f"{station}-{model}{label}",
            lambda: rainahead.train(record, model, test_from=TEST_FROM[station], **settings),
        )

    def score(self, lineups, *, reference=None, hourly=False, **wishes):
        """`lineups` has each station's models by label. With `hourly`, only full hours are issue times.

        Brier skill is against each station's own frequency before its test period.
        """
        trials, method = [], Method(cases="all")
        for number, (station, models) in enumerate(lineups.items()):
            start = pd.Timestamp(TEST_FROM[station])
            record = self.records[station].sel(time=slice(start - CLIMATE - pd.Timedelta(days=1), None))
            models = {"climatology": self.own(station, "climatology"), **models, "persistence": Persistence()}
            request = make_request(record, **wishes)
            cases, _ = choose_cases(record, models, request, method, None)
            is_chosen = (cases.times >= start) & ((pd.DatetimeIndex(cases.times).minute == 0) | (not hourly))
            trials.append(Trial(number, record, models, request, method, cases[is_chosen], not hourly))
        return Scores(run_trials(trials, Counter(), records=list(lineups), reference=reference))


class Scores:
    def __init__(self, verification):
        self.verification = verification

    def rows(self, table, model, score, station=POOLED, *, lead="1h", quantity="total", threshold=None):
        wanted = {"model": model, "score": score, "lead": lead, "quantity": quantity, "season": "all"}
        wanted |= {"record": "all" if station == POOLED else station} | (
            {"threshold": threshold} if threshold else {}
        )
        return table[(table[list(wanted)] == pd.Series(wanted)).all(axis=1)]

    def value(self, *which, **where):
        rows = self.rows(self.verification.scores, *which, **where)
        return rows["value"].item() if len(rows) else float("nan")

    def interval(self, *which, column="value", form="{:.3f}", less=0, **where):
        """The number with its 95% interval."""
        row = self.rows(self.verification.scores, *which, **where).iloc[0]
        prefix = "" if column == "value" else f"{column}_"
        middle, lower, upper = (
            form.format(row[name] - less) for name in (column, prefix + "lower", prefix + "upper")
        )
        return f"{middle} ({lower} to {upper})"

    def gain(self, *which, **where):
        """Over the reference, paired."""
        return self.interval(*which, column="ratio", form="{:+.1%}", less=1, **where)

    def diagram(self, *which, **where):
        return self.rows(self.verification.diagrams, *which, **where)["value"].to_numpy()


def without(model, names):
    """The same model, at a station where these inputs have stopped."""
    blind = copy.copy(model)
    kept = tuple(name for name in model.needs.optional_variables if name not in names)
    blind.needs = model.needs.model_copy(update={"optional_variables": kept})
    return blind
