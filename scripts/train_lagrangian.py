"""Rebuild shipped lagrangian weights: python scripts/train_lagrangian.py radar --data DIR --work DIR

Radar trains twice: with a part held out, which picks the weights and fits the cuts, then briefly on
everything. Hourly starts from the shipped radar weights. Finished stages in --work are not repeated.
The budgets suit a large GPU.
"""

import argparse
import logging
from datetime import timedelta
from pathlib import Path

from shipped_data import HOURLY, RADAR, REGIONS, hourly_parts, radar_event, radar_parts, with_copies

import rainahead
from rainahead.data.footprint import footprints_of
from rainahead.models.grid.lagrangian.fitting import LagrangianSettings
from rainahead.models.grid.lagrangian.model import Lagrangian
from rainahead.models.resolve import SHIPPED

SHARED = {
    "variety": "all",
    "leads_per_crop": 2,
    "memory_gb": 8,
    "weight_decay": 0.05,
    "patience": 0,
    "uses_clock": False,
}
RADAR_CROPS = {"lead": "3h", "crop": 96, "batch_cells": 48 * 96**2, "averaging": 0.998}
RADAR_FIRST = RADAR_CROPS | {"steps": 7500, "learning_rate": 2.5e-3, "validations": 8}
RADAR_SECOND = RADAR_CROPS | {"steps": 2000, "learning_rate": 8e-4, "validations": 1, "seed": 1}
HOURLY_STAGE = {
    "lead": "6h",
    "crop": 56,
    "batch_cells": 64 * 56**2,
    "averaging": 0.99,
    "steps": 1200,
    "learning_rate": 1e-3,
    "validations": 2,
}
ACCEPTS = {
    "radar": {"steps": (timedelta(minutes=2), timedelta(minutes=30)), "cells_km": (0.4, 13.0)},
    "hourly": {"steps": (timedelta(hours=1), timedelta(hours=1)), "cells_km": (0.8, 40.0)},
}


def stage(folder, train, validation, **settings):
    if not (folder / "model.json").exists():
        chosen = LagrangianSettings.parse(**SHARED | settings)
        model = Lagrangian.fit(train, validation, chosen)
        shown = chosen.model_dump(mode="json", exclude={"start_from", "minutes", "device"})
        model.provenance = model.provenance.model_copy(update={"settings": shown})
        model.save(folder)
    return folder


def with_region(footprint):
    """Some events come with no projection. Their country is known all the same."""
    region = REGIONS.get(f"{footprint.blocks[0][0]:%Y-%m}") if footprint.place.unplaced else None
    place = footprint.place.model_copy(update={"degrees": footprint.place.degrees or region})
    return footprint.model_copy(update={"place": place})


def finish(folder, kind, records, output):
    """State what the weights accept and what they saw."""
    model = rainahead.load(folder)
    model.needs = model.needs.model_copy(update=ACCEPTS[kind] | {"lead": None})
    fitted_on = tuple(
        dict.fromkeys(model.provenance.fitted_on + tuple(map(with_region, footprints_of(records))))
    )
    model.provenance = model.provenance.model_copy(update={"fitted_on": fitted_on})
    model.save(output)


def train_radar(data, work, output):
    events = {name: radar_event(data, name) for name in RADAR}
    first = stage(work / "radar-first", *radar_parts(events), start_from="scratch", **RADAR_FIRST)
    everything = [copy for name, event in events.items() for copy in with_copies([event], RADAR[name][1])]
    second = stage(work / "radar-second", everything, [], start_from=first, **RADAR_SECOND)
    finish(second, "radar", list(events.values()), output or SHIPPED / "lagrangian-radar")


def train_hourly(data, work, output, without):
    train, validation = hourly_parts(data, without)
    folder = work / "-".join(["hourly", *without])
    stage(folder, train, validation, start_from="lagrangian-radar", **HOURLY_STAGE)
    finish(folder, "hourly", train + validation, output or SHIPPED / "lagrangian-hourly")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=list(ACCEPTS))
    parser.add_argument("--data", type=Path, required=True, help="the folder of real data")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the stages")
    parser.add_argument("--output", type=Path, help="by default the package's own folder")
    parser.add_argument(
        "--without", nargs="+", default=[], choices=list(HOURLY), help="hourly sets to leave out"
    )
    options = parser.parse_args()
    if options.without and not options.output:
        parser.error("--without needs --output")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if options.kind == "radar":
        train_radar(options.data, options.work, options.output)
    else:
        train_hourly(options.data, options.work, options.output, options.without)


if __name__ == "__main__":
    main()
