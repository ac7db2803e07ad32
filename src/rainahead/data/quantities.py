"""Each quantity from a run of rain rates, the same way for forecasts and observations."""

from typing import TYPE_CHECKING

import numpy as np

from rainahead.data.observations import Observations
from rainahead.data.request import Request
from rainahead.data.windows import Cases, cut_targets
from rainahead.runtime.times import HOUR

if TYPE_CHECKING:
    from rainahead.data.places import PlaceWeights


def from_rates(quantity: str, rates: np.ndarray, request: Request, *, axis: int = 1) -> np.ndarray:
    """The quantity at the requested leads, from the rates of every step along `axis`.

    One step that was not seen makes the later totals and peaks unknown, and the amount of its own interval.
    """
    if quantity == "amount":
        firsts = [0, *request.lead_steps[:-1]]
        return np.add.reduceat(rates, firsts, axis=axis) * np.float32(request.step / HOUR)
    if quantity == "total":
        rates = np.cumsum(rates, axis=axis) * np.float32(request.step / HOUR)
    elif quantity == "peak":
        rates = np.maximum.accumulate(rates, axis=axis)
    if rates.shape[axis] == len(request.lead_steps):
        return rates
    return rates.take(np.array(request.lead_steps) - 1, axis=axis)


def observed(
    quantity: str, record: Observations, cases: Cases, request: Request, places: "PlaceWeights | None" = None
) -> np.ndarray:
    """What came true: (case, lead, y, x), (case, lead) or (case, lead, place).

    A true peak rate is used where there is one.
    """
    variable = "rain_peak" if quantity == "peak" and "rain_peak" in record else "rain"
    rates = cut_targets(record, cases, steps=request.steps, variable=variable)
    return from_rates(quantity, rates if places is None else places.means(rates), request)
