"""Readers of station and GNSS data, one format to a file."""
