"""Radar volumes and sweeps, from their files to one near-surface grid."""
