"""Benchmarks of the station models."""
