"""Running live: watching sources, sending alerts, and the page."""
