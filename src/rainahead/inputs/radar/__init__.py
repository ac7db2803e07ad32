"""Quality control of a grid: outages, clutter and spokes."""
