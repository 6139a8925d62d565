"""Opening a store for analysis."""

from collections.abc import Mapping

import xarray as xr
from fsspec.core import split_protocol, strip_protocol

from ubusweep.store.results import read_attributes, read_groups, read_tree
from ubusweep.store.root import PathLike
from ubusweep.summary import StoreTree


def open(store: PathLike) -> xr.DataTree:
    """A store, from a path or an fsspec URL, as a read-only tree with sorted axes and lazy trajectories.

    If its run is unfinished or still going, the results are those of the cells that are complete now. From
    a URL other than file:// they are those of its last reduction.
    """
    if split_protocol(str(store))[0] == "file":
        store = strip_protocol(str(store))
    if read_attributes(store)["reduced"] or "://" in str(store):
        return with_results(store, read_groups(store))
    from ubusweep.sweep.clusters import Placement  # a finished store needs none of the machinery
    from ubusweep.sweep.driver import reduce_store

    return with_results(store, reduce_store(store, Placement(), write=False, progress=False)[0])


def with_results(store: PathLike, groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """The reduced groups are small, and are read now because a later run replaces their files."""
    return StoreTree.of(read_tree(store, {name: group.load() for name, group in groups.items()}), str(store))
