"""Runs models over past cases and gathers their statistics."""
