"""Named points and polygons, from tables, GIS files and Python objects."""
