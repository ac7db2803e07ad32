"""Models of gridded rain."""
