"""Quality control: the steps, in order, that every record goes through once before it is used."""

from rainahead.data.observations import Observations, kind_of, with_notes
from rainahead.inputs.clutter import clutter_notes, with_clutter_removed
from rainahead.inputs.gauge_faults import with_gauges_cleaned


def cleaned(record: Observations) -> Observations:
    """The record without its faults. A value depends on nothing later, and a grid on disk stays there."""
    if kind_of(record) == "station":
        return with_gauges_cleaned(record)
    return with_clutter_removed(record)


def with_findings(record: Observations, raw: Observations) -> Observations:
    """A cleaned grid with notes on what was found in its frames, which are all looked at."""
    if kind_of(record) == "station" or "rain" not in record:
        return record
    return with_notes(record, clutter_notes(raw))
