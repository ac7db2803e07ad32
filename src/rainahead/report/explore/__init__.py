"""What `explore` works out and shows."""
