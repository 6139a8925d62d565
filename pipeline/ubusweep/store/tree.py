"""A store at a path or URL, as a tree."""

from typing import Any

import xarray as xr

from ubusweep.errors import InputError
from ubusweep.store.results import Groups, open_root, read_group
from ubusweep.store.root import PathLike, Store, check_format, is_url


def read_attributes(location: PathLike) -> dict[str, Any]:
    if not is_url(location):
        return Store.open(location).attributes
    try:
        attributes = dict(open_root(location).attrs)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot open {location}: {error}") from None
    check_format(attributes, location)
    return attributes


def _trajectories(states: xr.Dataset) -> xr.Dataset:
    unsorted = [axis for axis in ("h", "seed") if not states.indexes[axis].is_monotonic_increasing]
    chunks = {
        key: size
        for array in states.data_vars.values()
        for key, size in array.encoding["preferred_chunks"].items()
    }
    states = states.sortby(unsorted) if unsorted else states
    return states.chunk(chunks).assign_coords(time=states.time)


def read_tree(location: PathLike, reduced: Groups) -> xr.DataTree:
    """The store, with sorted axes and trajectories as Dask arrays. The `reduced` groups are given."""
    root = open_root(location)
    groups = {"/": xr.Dataset(attrs=dict(root.attrs)), **reduced}
    for d in sorted(root.attrs["axes"]["d"]):
        if (name := f"trajectories/d{d}") in root:
            groups[name] = _trajectories(read_group(root, name))
    for name, group in root["provenance"].groups() if "provenance" in root else ():
        groups[f"provenance/{name}"] = xr.Dataset(attrs=dict(group.attrs))
    return xr.DataTree.from_dict(groups)
