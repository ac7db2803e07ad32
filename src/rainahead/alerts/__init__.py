"""When a rule fires and clears. Pure functions: no clock, no file, no network."""
