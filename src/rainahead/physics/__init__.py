"""Pure functions: motion, advection, reflectivity and water vapour."""
