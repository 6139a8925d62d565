"""Opening a store for analysis."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr
from fsspec.core import split_protocol, strip_protocol

from ubusweep.store.results import Groups, read_groups
from ubusweep.store.root import PathLike, is_url
from ubusweep.store.tree import read_attributes, read_tree
from ubusweep.summary import StoreTree


def open(store: PathLike) -> xr.DataTree:
    """A store, from a path or an fsspec URL, as a read-only tree with sorted axes and lazy trajectories.

    If its run is unfinished or still going, the results are those of the cells that are complete now. From
    a URL other than file:// they are those of its last reduction.
    """
    if split_protocol(str(store))[0] == "file":
        store = strip_protocol(str(store))
    while True:  # a reader takes no lock, so it starts again if a run has changed the store under it
        attributes = read_attributes(store)
        revision = _revision(store, attributes)
        try:
            tree = with_results(store, _current_groups(store, attributes["reduced"]))
        except Exception:
            if _revision(store, read_attributes(store)) == revision:
                raise
        else:
            if _revision(store, tree.attrs) == revision:
                return tree


def _revision(store: PathLike, attributes: Mapping[Any, Any]) -> str:
    """What changes when results that were being read may no longer belong together, or with the root.

    A run replaces the root before it touches a stored result. Seeds are left out, so that a run which keeps
    adding them does not hold a reader up.
    """
    marks = [attributes["reduced"], attributes["study"], attributes["axes"] | {"seed": None}]
    if attributes["reduced"] and not is_url(store):
        root = (Path(store).expanduser() / "zarr.json").stat()
        marks += [root.st_ino, root.st_mtime_ns]
    return json.dumps(marks)


def _current_groups(store: PathLike, reduced: bool) -> Groups:
    if reduced or is_url(store):
        return read_groups(store)
    from ubusweep.sweep.clusters import Placement  # a finished store needs none of the machinery
    from ubusweep.sweep.driver import reduce_store

    return reduce_store(store, Placement(), write=False, progress=False)[0]


def with_results(store: PathLike, groups: Groups) -> xr.DataTree:
    return StoreTree.of(read_tree(store, groups), str(store))
