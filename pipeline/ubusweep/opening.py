"""Opening a store for analysis."""

import xarray as xr

from ubusweep.store.results import read_attributes, read_tree
from ubusweep.store.root import PathLike


def open(store: PathLike) -> xr.DataTree:
    """A store, from a path or an fsspec URL, as a read-only tree with sorted axes and lazy trajectories.

    If its run is unfinished or still going, the results are those of the cells that are complete now.
    """
    if read_attributes(store)["reduced"] or "://" in str(store):
        return read_tree(store)
    from ubusweep.sweep.clusters import Placement  # a finished store needs none of the machinery
    from ubusweep.sweep.driver import reduce_store

    return read_tree(store, reduce_store(store, Placement(), write=False, progress=False)[0])
