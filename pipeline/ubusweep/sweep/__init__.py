"""Running and reducing a study's cells, in the driver or on a Dask cluster."""
