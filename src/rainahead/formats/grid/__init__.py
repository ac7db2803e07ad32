"""Readers of gridded data, one format to a file."""
