"""The public verbs, one to a file."""
