"""Every registered model, fitted for a moment on generated data."""

from functools import cache

from generated import drifting_grid, stormy_stations

from rainahead.models.registry import model_class

GRID_MODELS = ["persistence", "extrapolation", "convlstm", "convgru", "transformer", "gan", "lagrangian"]


@cache
def record_for(name):
    return drifting_grid(40, (24, 28)) if name in GRID_MODELS else stormy_stations(40)


@cache
def fitted(name):
    kind, record = model_class(name), record_for(name)
    is_grid, cut = name in GRID_MODELS, round(0.75 * record.sizes["time"])
    settings = kind.settings_type.parse(steps=2, lead="15min" if is_grid else "2h")
    if name == "lagrangian":
        settings = settings.model_copy(update={"validation_batches": 1, "batch_cells": 500})
    return kind.fit([record.isel(time=slice(cut))], [record.isel(time=slice(cut, None))], settings)
