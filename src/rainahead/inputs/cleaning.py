"""Quality control: the steps, in order, that every record goes through once before it is used."""

from rainahead.data.observations import Observations, kind_of, with_notes
from rainahead.formats.grid.layer import QUALITY
from rainahead.inputs.gauge_faults import with_gauges_cleaned
from rainahead.inputs.radar.notes import fault_notes
from rainahead.inputs.radar.step import findings_of, with_faults_removed, without_findings


def cleaned(record: Observations) -> Observations:
    """The record without its faults. A value depends on nothing later, and a grid on disk stays there."""
    return with_gauges_cleaned(record) if kind_of(record) == "station" else with_faults_removed(record)


def without_quality(record: Observations) -> Observations:
    """A grid's quality layer serves cleaning alone, and must not become a predictor."""
    return record.drop_vars(QUALITY, errors="ignore") if kind_of(record) == "grid" else record


def with_findings(record: Observations, *, looks_at_all: bool = False) -> Observations:
    """With notes on the faults in those frames of a cleaned grid that were used so far, or in all."""
    noted = with_notes(record, fault_notes(findings_of(record, looks_at_all=looks_at_all)))
    return without_findings(noted)
