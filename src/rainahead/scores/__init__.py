"""Pure functions: summable statistics, the scores made from them, and their intervals."""
