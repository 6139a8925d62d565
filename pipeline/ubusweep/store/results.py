"""Writing the reduced groups, and opening a store as a tree."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ubusweep.errors import InputError
from ubusweep.store.cells import State, States, wanted_cells
from ubusweep.store.root import PathLike, Store, check_format, writing
from ubusweep.store.schema import CODECS

REDUCED_GROUPS = "results", "fits", "slopes"


def _text_as_objects(dataset: xr.Dataset) -> xr.Dataset:
    """Fixed-width text has no Zarr 3 specification, and much of NumPy refuses its own variable-width type."""
    variables = dataset.variables.items()
    return dataset.assign({key: text.astype(object) for key, text in variables if text.dtype.kind in "UT"})


def _replace_group(store: Store, name: str, dataset: xr.Dataset) -> None:
    """Written aside and renamed, so that a kill leaves the old group, the new one or none."""
    fresh, old = store.work_folder / f"{name}.new", store.work_folder / f"{name}.old"
    for leftover in (fresh, old):
        shutil.rmtree(leftover, ignore_errors=True)
    dataset = _text_as_objects(dataset)
    encoding = {key: CODECS | {"chunks": variable.shape} for key, variable in dataset.variables.items()}
    dataset.to_zarr(fresh, zarr_format=3, consolidated=False, encoding=encoding, write_empty_chunks=True)
    if (store.path / name).exists():
        (store.path / name).rename(old)
    fresh.rename(store.path / name)
    shutil.rmtree(old, ignore_errors=True)


def read_ledger(store: Store) -> Any:
    """The cells that some reduction has seen complete, by which one that vanishes is noticed."""
    seen = np.zeros([len(values) for values in store.axes.values()], bool)
    if (store.path / "ledger").exists():
        stored = zarr.open_array(store.path / "ledger/complete", mode="r")
        seen[tuple(map(slice, stored.shape))] = stored[...]
    return seen


def write_results(store: Store, groups: Mapping[str, xr.Dataset], states: States, ledger: Any) -> Store:
    """`ledger` marks the cells that were complete before."""
    complete = states >= State.DONE
    with writing(store.path):
        replace(store, reduced=False).write_root()
        ledger = xr.Dataset({"complete": (tuple(store.axes), (ledger | complete).astype("int8"))}, store.axes)
        for name, dataset in {**groups, "ledger": ledger}.items():
            _replace_group(store, name, dataset)
        store = replace(store, reduced=bool(complete[wanted_cells(store)].all()))
        store.write_root()
        store.consolidate()
    return store


def read_attributes(location: PathLike) -> dict[str, Any]:
    if "://" not in str(location):
        return Store.open(location).attributes
    try:
        attributes = dict(zarr.open_group(str(location), mode="r").attrs)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot open {location}: {error}") from None
    check_format(attributes, location)
    return attributes


def _root(location: PathLike) -> Any:
    return zarr.open_group(str(location) if "://" in str(location) else Path(location).expanduser(), mode="r")


def _dataset(root: Any, group: str) -> xr.Dataset:
    return _text_as_objects(xr.open_dataset(xr.backends.ZarrStore(root[group], mode="r"), engine="store"))


def read_groups(location: PathLike) -> dict[str, xr.Dataset]:
    """The reduced groups that a store has."""
    root = _root(location)
    return {name: _dataset(root, name) for name in REDUCED_GROUPS if name in root}


def _trajectories(states: xr.Dataset) -> xr.Dataset:
    unsorted = [axis for axis in ("h", "seed") if not states.indexes[axis].is_monotonic_increasing]
    chunks = {
        key: size
        for array in states.data_vars.values()
        for key, size in array.encoding["preferred_chunks"].items()
    }
    states = states.sortby(unsorted) if unsorted else states
    return states.chunk(chunks).assign_coords(time=states.time)


def read_tree(location: PathLike, reduced: Mapping[str, xr.Dataset] | None = None) -> xr.DataTree:
    """The store, with sorted axes and trajectories as Dask arrays. `reduced` replaces stored groups."""
    root = _root(location)
    groups = {"/": xr.Dataset(attrs=dict(root.attrs)), **(reduced or read_groups(location))}
    for d in sorted(root.attrs["axes"]["d"]):
        if (name := f"trajectories/d{d}") in root:
            groups[name] = _trajectories(_dataset(root, name))
    for name, group in root["provenance"].groups() if "provenance" in root else ():
        groups[f"provenance/{name}"] = xr.Dataset(attrs=dict(group.attrs))
    return xr.DataTree.from_dict(groups)
