"""Scores of past forecasts, as the observations come in, beside persistence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel

from rainahead.data.request import DEFAULT_THRESHOLDS
from rainahead.data.windows import cases_at, cut_targets
from rainahead.live.feed import Feed, View
from rainahead.live.folder import Folder
from rainahead.live.state import State, seconds
from rainahead.runtime.times import HOUR
from rainahead.scores.sums import Outlook, Truth, sums_of

PERIODS = {"grid": pd.Timedelta(days=1), "station": pd.Timedelta(days=30)}


class Skill(BaseModel):
    """Of the rain rate on a grid, and of the total at stations. A score with no cases is null."""

    lead_minutes: float
    period_hours: float
    forecasts: int
    threshold: float
    events: int
    csi: float | None
    persistence_csi: float | None
    pod: float | None
    far: float | None
    rmse: float | None
    brier: float | None


def score_earlier(feed: Feed, view: View, folder: Folder) -> Iterator[tuple[Any, ...]]:
    """Statements that score the stored forecasts whose half or whole lead ends at this view's issue time."""
    steps, valid = feed.lead // feed.step, view.issued
    for ahead in sorted({max(steps // 2, 1), steps}) if "rain" in view.record else ():
        issued = valid - ahead * feed.step
        if (path := folder.forecast_path(feed.name, issued)).exists() and (
            truths := _truths(feed, view, ahead)
        ):
            with xr.open_dataset(
                path, engine="netcdf4", decode_times=False, create_default_indexes=False
            ) as stored:
                sums = _sums(
                    stored, "rain" if feed.is_grid else "total", (ahead * feed.step).total_seconds(), *truths
                )
            if sums:
                yield (
                    f"INSERT OR REPLACE INTO scores VALUES (?, ?, ?{', ?' * len(sums)})",
                    feed.name,
                    seconds(valid),
                    seconds(valid) - seconds(issued),
                    *sums,
                )
    yield (
        "DELETE FROM scores WHERE feed = ? AND valid <= ?",
        feed.name,
        seconds(valid - max(PERIODS.values())),
    )


def recent_skill(state: State, feed: Feed, until: pd.Timestamp) -> list[Skill]:
    period = PERIODS[feed.reader.kind]
    rows = state.rows(
        """SELECT lead / 60.0 AS lead_minutes, count(*), threshold, sum(events),
            sum(hits) / sum(events + warnings - hits),
            sum(persistence_hits) / sum(events + persistence_warnings - persistence_hits),
            sum(hits) / sum(events), 1 - sum(hits) / sum(warnings),
            sum(squared_error) / sum(cells), sum(brier) / sum(cells)
        FROM scores WHERE feed = ? AND valid > ? GROUP BY lead, threshold ORDER BY lead""",
        feed.name,
        seconds(until - period),
    )
    return [
        Skill(**dict(zip(Skill.model_fields, (lead, period / HOUR, *counted, mse**0.5, brier), strict=True)))
        for lead, *counted, mse, brier in rows
    ]


def _truths(feed: Feed, view: View, ahead: int) -> tuple[np.ndarray, np.ndarray] | None:
    """What came true, and what persistence said."""
    record, issued = view.record, view.issued - ahead * feed.step
    if feed.is_grid:
        then = feed.frame(issued)
        return None if then is None else (record["rain"].values[-1].ravel(), then["rain"].values.ravel())
    before = cases_at(record, np.array([(issued - feed.step).to_datetime64()]))
    rain = cut_targets(record, before, steps=ahead + 1) * np.float32(feed.step / HOUR)
    return rain[:, 1:].sum(axis=1), rain[:, 0] * ahead


def _sums(
    stored: xr.Dataset, quantity: str, lead_s: float, came: np.ndarray, held: np.ndarray
) -> list[float]:
    lead, scored = np.flatnonzero(stored["forecast_period"].values == lead_s), ~np.isnan(came)
    if quantity not in stored or not lead.size or stored[quantity][0].size != came.size or not scored.any():
        return []

    def field(name: str, **where: Any) -> np.ndarray:
        return stored.variables[name].isel(time=lead[0], **where).values.ravel()

    best, threshold, chance = field(quantity), DEFAULT_THRESHOLDS[quantity][0], None
    if (axis := f"{quantity}_threshold") in stored.variables:
        threshold, chance = float(stored[axis].values[0]), field(f"{quantity}_probability", **{axis: 0})[None]
    truth = Truth(came, scored, [threshold])
    own = sums_of(
        Outlook(best, field(f"{quantity}_mean") if f"{quantity}_mean" in stored else best, chance), truth
    )
    baseline = sums_of(Outlook(held, held), truth)
    sums = [own[name] for name in ("cells", "events", "warnings", "hits", "squared_error", "brier")]
    return [threshold, *(float(value.sum()) for value in (*sums, baseline["warnings"], baseline["hits"]))]
