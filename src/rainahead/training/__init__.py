"""The training loop and its losses. Sees tensors, never a Model."""
