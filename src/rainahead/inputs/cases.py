"""A model on cases of a record: the one way in for forecasts, scores, rules and joined nowcasts."""

import numpy as np
import xarray as xr

from rainahead.data.observations import Observations, kind_of
from rainahead.data.request import Request
from rainahead.data.windows import Cases, Windows, cut_windows
from rainahead.inputs.radar.gaps import with_gaps_bridged
from rainahead.models.interface import Model


def windows_for(model: Model, record: Observations, cases: Cases) -> Windows:
    """The history of these cases, as this model takes it."""
    windows = cut_windows(record, cases, model.needs)
    return with_gaps_bridged(windows, record, model) if kind_of(record) == "grid" else windows


def predict_usable(model: Model, windows: Windows, request: Request, usable: np.ndarray) -> xr.Dataset:
    """Predictions for every case, with NaN for those that are not `usable`. At least one must be."""
    if usable.all():
        return model.predict(windows, request)
    predicted = model.predict(windows[usable], request).assign_coords(case=np.flatnonzero(usable))
    return predicted.reindex(case=np.arange(len(usable)), fill_value={"inputs": ""}).drop_vars("case")
