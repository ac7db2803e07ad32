"""The times in an archive at which a watcher would have reported that its data had stopped."""

from itertools import pairwise

import numpy as np
import pandas as pd

from rainahead.data.observations import Observations, kind_of
from rainahead.runtime.times import format_instant

Outage = tuple[pd.Timestamp, pd.Timestamp | None]
"""The last stamp that was seen, and the first that was seen again."""
_VALUES_AT_ONCE = 1 << 24


def outages_in(record: Observations, max_age: pd.Timedelta) -> list[Outage]:
    """Of a cleaned record: where stamps are absent, or show nothing, for longer than `max_age`."""
    times, rain = record.indexes["time"], record.variables["rain"]
    if kind_of(record) == "grid":
        size = max(_VALUES_AT_ONCE // rain[0].size, 1)
        parts = (rain[first : first + size].values for first in range(0, len(times), size))
        is_seen = np.concatenate([~np.isnan(part).all(axis=(1, 2)) for part in parts])
    else:
        is_seen = np.any([~np.isnan(values.values).all(axis=1) for values in record.values()], axis=0)
    seen = times[is_seen] if is_seen.any() else times[:1]
    outages: list[Outage] = [(last, again) for last, again in pairwise(seen) if again - last > max_age]
    return [*outages, (seen[-1], None)] if times[-1] - seen[-1] > max_age else outages


def outage_notes(outages: list[Outage]) -> list[str]:
    if not outages:
        return []
    first = format_instant(min(last for last, _ in outages))
    return [f"Outages of the data: {len(outages):,}, the first after {first}. No alert can clear during one."]
