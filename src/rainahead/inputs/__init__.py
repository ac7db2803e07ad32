"""Everything between a record and the model."""
