"""A grid joined to stations: its nowcast and its other fields become their predictors."""
