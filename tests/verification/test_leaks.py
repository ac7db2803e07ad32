"""Nothing after the issue time reaches a model.

`forecast(at=)` never reads the future, so it could not show a leak. `verify` holds the whole record, and
these tests watch what goes into and out of `predict` there.
"""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fitted_models import fitted, record_for
from generated import drifting_grid, stormy_stations
from under_radar import gauge_under, placed, showers

import rainahead
from rainahead.data import windows
from rainahead.data.forecast import deterministic
from rainahead.data.observations import make_observations, step_of
from rainahead.inputs.joining.grid_model import predictor_names
from rainahead.inputs.joining.join import Join
from rainahead.models.input_steps import InputSteps
from rainahead.models.manifest import Provenance
from rainahead.models.registry import model_names

ISSUED = pd.Timestamp("2021-06-01T10:00")
PLACE = {"latitude": 45, "longitude": 7, "height": 100}


@pytest.fixture(params=[False, True], ids=["as it is", "looking ahead"])
def verdict(request, monkeypatch):
    """Each test runs a second time with windows that end a step too late, and must then fail."""
    if not request.param:
        return nullcontext()
    history = windows._history

    def looking_ahead(record, cases, *others):
        later = windows.Cases(cases.times + step_of(record).to_timedelta64(), cases.stations)
        return history(record, later, *others)

    monkeypatch.setattr(windows, "_history", looking_ahead)
    return pytest.raises(AssertionError, match="the future leaks")


def changed_after(record, time):
    random, changed = np.random.default_rng(0), record.copy(deep=True)
    for variable in changed.data_vars.values():
        later = variable.values[record.indexes["time"] > time]
        variable.values[record.indexes["time"] > time] = later * 1.01 + random.uniform(1, 3, later.shape)
    return changed


def assert_same(one, other):
    assert one.keys() == other.keys()
    assert all(np.array_equal(one[name], other[name], equal_nan=True) for name in one), "the future leaks"


@pytest.mark.parametrize("name", [name for name in model_names() if name != "climatology"])
def test_no_model_sees_the_future(name, verdict, monkeypatch):
    """Climatology takes no variable at all."""
    record, model, made = record_for(name), fitted(name), []
    issued = record.indexes["time"][-8]
    predict = type(model).predict

    def watched(own, history, request):
        predicted = predict(own, history, request)
        if type(own) is type(model):
            seen = {f"input {key}": values for key, values in history.values.items()}
            made.append(seen | {key: values.values for key, values in predicted.items()})
        return predicted

    monkeypatch.setattr(type(model), "predict", watched)
    lead = "15min" if "y" in record.dims else "2h"
    for data in (record, changed_after(record, issued)):
        rainahead.verify(data, model, at=issued, lead=lead, members=3)
    with verdict:
        assert_same(made[0], made[-1])


class Spy(rainahead.FixedModel):
    name = "spy"

    def __init__(self, variables, **steps):
        self.needs = rainahead.Needs(kind="both", variables=variables, history=4, least_history=1)
        self.provenance = Provenance(inputs=InputSteps(**steps))

    def predict(self, windows, request):
        if (is_watched := windows.issue_times == ISSUED).any():
            own = windows[is_watched]
            around = {f"neighbours' {name}": values for name, values in own.neighbours.items()}
            self.seen = {**own.values, **around, **own.climate}
        cells = windows.values[self.needs.variables[0]].shape[2:]
        return deterministic(np.zeros((len(windows), request.steps, *cells)), request)


def receiver(step="10min"):
    record = stormy_stations(1, step=step)
    return record.assign(ztd=2250 + 6 * record["pwv"]).drop_vars("pwv")


def clutter():
    radar = drifting_grid(48, (24, 28), step="30min")
    radar["rain"][:, 7, 7] = 2700
    return Spy(("rain",)), {"observations": radar}, {}


def stopped_radar():
    """The frame before the issue time is frozen, and then an echo begins to stand."""
    radar = drifting_grid(48, (24, 28), step="30min")
    radar["rain"].values[20:, 7, 7] = 20
    radar["rain"].values[19] = radar["rain"].values[18]
    return Spy(("rain",)), {"observations": radar}, {}


def spike():
    """The rain that follows in the changed record bears it out, but only a step later."""
    gauge = stormy_stations(1)[["rain"]]
    gauge["rain"][:] = 0
    gauge["rain"].loc[ISSUED] = 100
    gauge["rain"].loc[ISSUED + pd.Timedelta("30min")] = 1.5
    return Spy(("rain",)), {"observations": gauge}, {}


def adjustment():
    """The gauges' stamps lie between the radar's, so taking the later one would show."""
    gauges = gauge_under(
        showers(96, 24, "15min"), [(row, column) for row in (4, 12, 20) for column in (6, 18)]
    )
    gauges = make_observations(gauges.isel(time=slice(1, None, 2)).drop_attrs(deep=False))
    return Spy(("rain",)), {"observations": showers(48, 24, "30min"), "gauges": gauges}, {}


def box():
    return Spy(("rain",)), {"observations": showers(48, 24, "30min")}, {"bbox": (6.9, 44.9, 7.1, 45.1)}


def water_vapour():
    return Spy(("pwv",)), {"observations": receiver()}, PLACE


def weather():
    """The issue time lies between two of the neighbour's stamps, so taking the later one would show."""
    neighbour = stormy_stations(1, step="45min", seed=1)
    own = receiver()[["rain", "ztd"]]
    return Spy(("pwv", "temperature")), {"observations": own, "weather": neighbour}, {}


def target():
    return Spy(("pwv", "rain")), {"observations": receiver("5min"), "target": showers(48, 24, "30min")}, {}


def gradient():
    network = stormy_stations(1, 4).assign_coords(
        latitude=("station", [45, 45, 45.2, 45.3]), longitude=("station", [7, 7.3, 7.1, 6.9])
    )
    return Spy(("pwv_gradient_north", "pwv_gradient_east")), {"observations": network}, {}


def neighbours_and_climate():
    spy = Spy(("rain",))
    spy.needs = spy.needs.model_copy(update={"neighbours": pd.Timedelta("2h"), "climate": pd.Timedelta("9D")})
    return spy, {"observations": stormy_stations(8, 3, start="2021-05-28")}, {}


def delay():
    return Spy(("pwv", "rain"), delays={"pwv": "30min"}), {"observations": stormy_stations(1)}, {}


def joined_grid():
    radar = showers(48, 24, "30min")
    on_half_hours = drifting_grid(24, (8, 8), step="1h", start="2021-06-01T00:30")
    hourly = placed(on_half_hours.rename(rain="cape"), 0.25)
    taken = Join.plan([radar, hourly], "extrapolation", lead=pd.Timedelta("1h")).taken
    spy = Spy(tuple(predictor_names(taken)), grid=taken)
    return spy, {"observations": gauge_under(radar), "grid": [radar, hourly]}, {}


@pytest.mark.parametrize(
    "step",
    [
        clutter,
        stopped_radar,
        spike,
        adjustment,
        box,
        water_vapour,
        weather,
        target,
        gradient,
        neighbours_and_climate,
        delay,
        joined_grid,
    ],
    ids=lambda f: f.__name__,
)
def test_no_input_step_sees_the_future(step, verdict):
    spy, sources, options = step()
    changed = {
        name: changed_after(own, ISSUED)
        if isinstance(own, xr.Dataset)
        else [changed_after(one, ISSUED) for one in own]
        for name, own in sources.items()
    }
    seen = []
    for given in (sources, changed):
        rainahead.verify(
            models=spy,
            at=pd.date_range(ISSUED, periods=5, freq="30min"),
            lead="1h",
            variables="total",
            **given,
            **options,
        )
        seen.append(spy.seen)
    assert all(np.isfinite(values).any() for values in seen[0].values())
    with verdict:
        assert_same(*seen)
