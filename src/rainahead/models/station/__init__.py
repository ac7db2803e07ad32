"""Models of rain at a station."""
