"""Numba on plain arrays: noise, flows and the stepping loop."""
