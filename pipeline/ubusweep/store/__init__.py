"""The Zarr store: its schema, its cells and its results. No file has more than one writer."""
