"""Gauge alone, radar alone and both, at ten gauges under the radar of Gothenburg, leaving one day out."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

import rainahead
from benchmarks.measure import arguments, print_table
from benchmarks.stations.networks import alone
from rainahead.data.forecast import predictions
from rainahead.data.needs import Needs
from rainahead.inputs.joining.join import Join
from rainahead.models.interface import FixedModel
from rainahead.models.station.boosted import Boosted, BoostedSettings
from rainahead.report.tables import rows_where
from rainahead.runtime.times import HOUR

LEAD, DAY = 2 * HOUR, 24 * HOUR
THRESHOLDS = (0.5, 2.0)
INPUTS = {
    "gauge alone": {"predictors": "rain,rain_peak"},
    "radar alone": {"no_gauge": True},
    "both": {},
}


class DayByDay(FixedModel):
    """Each day is forecast by a model that learned from the others."""

    name = "day-by-day"

    def __init__(self, record, **settings):
        times, settings = (
            record.indexes["time"],
            BoostedSettings.parse(lead=LEAD, targets="total", neighbours=False, **settings),
        )
        # The day's last forecasts are scored on the first hours of the next, so those are left out too.
        self.models = {
            day: Boosted.fit([record.isel(time=(times < day) | (times >= day + DAY + LEAD))], [], settings)
            for day in times.floor(DAY).unique()
        }
        self.needs = next(iter(self.models.values())).needs

    def predict(self, windows, request):
        days = pd.DatetimeIndex(windows.issue_times).floor(DAY)
        return xr.concat(
            [self.models[day].predict(windows[days == day], request) for day in days.unique()], "case"
        )


class NowcastAbove(FixedModel):
    """The grid model's expected rain in the cell above the gauge, with nothing learned."""

    name = "nowcast"

    def __init__(self, spans):
        self.names = {minutes: f"grid.rain_{minutes}min" for minutes in spans}
        self.needs = Needs(
            kind="station",
            variables=(),
            optional_variables=("rain", *self.names.values()),
            history=1,
            least_history=1,
        )

    def predict(self, windows, request):
        leads = request.leads // np.timedelta64(1, "m")
        totals = [windows.values[self.names[min(lead, max(self.names))]][:, -1] * lead / 60 for lead in leads]
        return predictions({"total": np.stack(totals, axis=1)}, request)


def table(scores, column):
    """Per lead and model, each score in this column with its interval."""
    wanted = {"RMSE, mm": ("rmse", None)}
    for threshold in THRESHOLDS:
        wanted[f"Brier skill, {threshold:g} mm"] = ("brier_skill", threshold)
        wanted[f"CSI, {threshold:g} mm"] = ("csi", threshold)
    bounds = ("lower", "upper") if column == "value" else (f"{column}_lower", f"{column}_upper")
    rows = {}
    for title, (score, threshold) in wanted.items():
        found = rows_where(scores, score=score, lead=None, **({"threshold": threshold} if threshold else {}))
        for _, row in found[found["lead"] != "all"].dropna(subset=column).iterrows():
            text = "{:.2f} ({:.2f} to {:.2f})".format(*row[[column, *bounds]])
            rows.setdefault((row["lead"], row["model"]), {"Lead": row["lead"], "Model": row["model"]})[
                title
            ] = text
    return list(rows.values())


def main():
    parser = arguments(__doc__)
    parser.add_argument("--grid-model", help="by default the shipped one")
    given = parser.parse_args()
    logging.getLogger("rainahead").setLevel(logging.ERROR)  # every fit would warn that storms are few
    gauges = rainahead.read(given.data / "sites" / "openmrg_municp_gauge_8d.nc", units="mm")
    radar = rainahead.read(given.data / "sites" / "openmrg_rad_8d.nc").load()
    join = Join.plan([radar], given.grid_model, lead=LEAD)
    record = join.onto(gauges)
    models = {label: DayByDay(record, **settings) for label, settings in INPUTS.items()}
    models |= {
        "nowcast above the gauge": NowcastAbove(join.taken.model.spans),
        "shipped, gauge alone": alone(rainahead.load("boosted")),
        "shipped, with neighbours": "boosted",
    }
    for reference in ("gauge alone", "radar alone"):
        scores = rainahead.verify(
            record,
            models,
            lead=LEAD,
            variables="total",
            thresholds=THRESHOLDS,
            cases="all",
            reference=reference,
        )
        if reference == "gauge alone":
            print(
                f"Grid model: {join.model.name}. Cases: {scores.attrs['cases']}",
                *scores.attrs["notes"],
                sep="\n",
            )
            print_table(table(scores, "value"), title="Scores")
        compared = scores[scores["model"].isin(INPUTS)]
        print_table(table(compared, "difference"), title=f"Less those of {reference}, paired")


if __name__ == "__main__":
    main()
