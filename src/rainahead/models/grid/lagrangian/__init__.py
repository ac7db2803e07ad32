"""The default grid model: it advects, learns growth and decay, and gives probabilities and members."""
