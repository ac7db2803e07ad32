"""What a nowcast passes into at long leads: the recent climate, and a weather model weighed by its record."""
