"""What joins a station's own variables: a grid's nowcast and fields, and the gradient of water vapour."""
