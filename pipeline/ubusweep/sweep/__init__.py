"""Fanning cells out over a Dask cluster, and reducing them there."""
