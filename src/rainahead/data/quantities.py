"""Rain, total and peak from a run of rain rates, the same way for forecasts and observations."""

import numpy as np

from rainahead.data.observations import Observations
from rainahead.data.request import Request
from rainahead.data.windows import Cases, cut_targets
from rainahead.runtime.times import HOUR


def from_rates(quantity: str, rates: np.ndarray, request: Request, *, axis: int = 1) -> np.ndarray:
    """The quantity at the requested leads, from the rates of every step along `axis`.

    One step that was not seen makes the later totals and peaks unknown.
    """
    if quantity == "total":
        rates = np.cumsum(rates, axis=axis) * np.float32(request.step / HOUR)
    elif quantity == "peak":
        rates = np.maximum.accumulate(rates, axis=axis)
    if rates.shape[axis] == len(request.lead_steps):
        return rates
    return rates.take(np.array(request.lead_steps) - 1, axis=axis)


def observed(quantity: str, record: Observations, cases: Cases, request: Request) -> np.ndarray:
    """What came true: (case, lead, y, x) or (case, lead). A true peak rate is used where there is one."""
    variable = "rain_peak" if quantity == "peak" and "rain_peak" in record else "rain"
    return from_rates(quantity, cut_targets(record, cases, steps=request.steps, variable=variable), request)
