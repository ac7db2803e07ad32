"""The two contracts, Observations and Forecast, and what cuts and splits them."""
