"""`rainahead.verify`"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rainahead.data.errors import RainaheadError
from rainahead.data.quantities import observed
from rainahead.data.request import make_request
from rainahead.data.windows import cut_windows, list_cases
from rainahead.formats.options import ReadOptions
from rainahead.formats.reading import Source, read_records
from rainahead.models.resolve import ModelLike, resolve_model
from rainahead.scores.events import reaches


def verify(
    observations: Source,
    models: Sequence[ModelLike] | None = None,
    *,
    lead: Any = None,
    every: Any = None,
    variables: Any = None,
    thresholds: Any = None,
    cases: int | None = None,
    output: Any = None,
    **reading: Any,
) -> pd.DataFrame:
    """RMSE and CSI of each model and of persistence, on the first record."""
    record = read_records(observations, ReadOptions.parse(**reading))[0]
    request = make_request(record, lead=lead, every=every, variables=variables, thresholds=thresholds)
    chosen = [resolve_model(model, record) for model in [*(models or [None]), "persistence"]]
    listed = list_cases(record, steps=request.steps)
    listed = listed[:: max(1, len(listed) // (cases or (50 if listed.stations is None else 10**5)))]
    for model in chosen:
        listed = listed[cut_windows(record, listed, model.needs).suffice(model.needs)]
    if not len(listed):
        raise RainaheadError("No case has enough history and data after it. Give a longer record.")
    rows = []
    for model in chosen:
        predicted = model.predict(cut_windows(record, listed, model.needs), request)
        for quantity in request.quantities:
            truth = observed(quantity, record, listed, request)
            seen = np.isfinite(truth)
            best, truth = np.nan_to_num(predicted[quantity].values)[seen], truth[seen]
            rows.append((model.name, quantity, "rmse", np.nan, np.sqrt(np.mean((best - truth) ** 2))))
            for threshold in request.thresholds[quantity]:
                said, came = reaches(best, threshold), reaches(truth, threshold)
                either = (said | came).sum() or np.nan
                rows.append((model.name, quantity, "csi", threshold, (said & came).sum() / either))
    table = pd.DataFrame(rows, columns=["model", "quantity", "score", "threshold", "value"])
    return table.assign(variable=table["quantity"], lead="all", season="all", lower=np.nan, upper=np.nan)
