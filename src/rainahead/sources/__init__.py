"""Outside services and programs that supply observations."""
