"""File formats. They end here: no model knows a file type."""
