"""The plain LightGBM baseline, for 0.5 mm in the next hour."""

from datetime import timedelta

import lightgbm as lgb
import numpy as np

from rainahead.data.forecast import predictions
from rainahead.data.needs import Needs
from rainahead.models.interface import FixedModel
from rainahead.models.station.calendar import utc_hour
from rainahead.models.station.sample import take_sample
from rainahead.runtime.times import HOUR
from rainahead.scores.calibration import fit_cut
from rainahead.scores.events import reaches

THRESHOLD = 0.5
SENSORS = ("pwv", "ztd", "temperature", "humidity", "pressure", "wind_u", "wind_v", "wind_speed")
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.03,
    "min_data_in_leaf": 50,
    "feature_fraction": 0.8,
    "lambda_l2": 10,
    "max_bin": 63,
    "force_col_wise": True,
    "verbose": -1,
}


def features(windows):
    """The hour, the day, the latest values, and their changes or the rain over 1, 3 and 6 hours."""
    times, spans = windows.issue_times, [hours * HOUR // windows.step for hours in (1, 3, 6)]
    columns = [utc_hour(times), (times - times.astype("datetime64[Y]")) // np.timedelta64(1, "D")]
    for name, values in windows.values.items():
        columns.append(values[:, -1])
        if name == "rain":
            columns += [values[:, -span:].sum(axis=1) for span in spans]
        elif name != "rain_peak":
            columns += [values[:, -1] - values[:, -1 - span] for span in spans]
    return np.stack(columns, axis=1)


class Plain(FixedModel):
    """It stops early on the last 15 of 85 parts of the record, and is then fitted again on all of it."""

    name = "plain"

    def __init__(self, record, *, gauge):
        names = (*SENSORS, *("rain", "rain_peak") * gauge)
        self.needs = Needs(
            kind="station",
            variables=(),
            optional_variables=names,
            history=timedelta(hours=7),
            least_history=1,
        )
        sample = take_sample([record], np.array([60.0]), seed=0)
        table = np.concatenate([features(windows) for windows in sample.windows(self.needs)])
        events, split = reaches(sample.amounts["total"][:, 0], THRESHOLD), len(table) * 70 // 85
        early = lgb.Dataset(table[:split], events[:split], params=PARAMETERS)
        late, stop = early.create_valid(table[split:], events[split:]), lgb.early_stopping(50, verbose=False)
        first = lgb.train(PARAMETERS, early, 1000, valid_sets=[late], callbacks=[stop])
        self.cut = fit_cut(first.predict(table[split:]), events[split:])
        self.trees = lgb.train(
            PARAMETERS, lgb.Dataset(table, events, params=PARAMETERS), first.best_iteration
        )

    def predict(self, windows, request):
        chance = self.trees.predict(features(windows))[:, None]
        return predictions(
            {"total": THRESHOLD * (chance >= self.cut), "total_probability": chance[None]}, request
        )
