"""Measure how the Wasserstein-2 bias of Langevin integrators scales with dimension and step."""
