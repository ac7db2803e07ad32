"""Storm cells: their table, the places that they reach, and their files."""
