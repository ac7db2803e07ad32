"""Writers of forecasts and observations, one format to a file."""
