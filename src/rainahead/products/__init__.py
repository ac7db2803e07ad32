"""Everything after the model: pure functions of a forecast and its members."""
