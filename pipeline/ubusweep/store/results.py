"""The reduced groups and the ledger, each replaced whole."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from ubusweep.store.cells import State, States, wanted_cells
from ubusweep.store.root import PathLike, Store, is_url, reading, writing
from ubusweep.store.schema import CODECS

REDUCED_GROUPS = "results", "fits", "slopes"
_STAGING = "staging"
Groups = Mapping[str, xr.Dataset]


def _text_as_objects(dataset: xr.Dataset) -> xr.Dataset:
    """Fixed-width text has no Zarr 3 specification, and much of NumPy refuses its own variable-width type."""
    variables = dataset.variables.items()
    return dataset.assign({key: text.astype(object) for key, text in variables if text.dtype.kind in "UT"})


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _stage_group(store: Store, name: str, dataset: xr.Dataset) -> Path:
    """Written aside, to be renamed: a kill leaves the old group, the new one or none."""
    fresh = store.work_folder / _STAGING / name
    dataset = _text_as_objects(dataset)
    encoding = {key: CODECS | {"chunks": variable.shape} for key, variable in dataset.variables.items()}
    # xarray would pass a path on as text, which Zarr reads as a URL and cuts at a # or a ?.
    folder: Any = zarr.storage.LocalStore(fresh)
    dataset.to_zarr(folder, zarr_format=3, consolidated=False, encoding=encoding, write_empty_chunks=True)
    return fresh


def read_ledger(store: Store) -> Any:
    """The cells that some reduction has seen complete, by which one that vanishes is noticed."""
    seen = np.zeros(store.shape, bool)
    if (store.path / "ledger").exists():
        with reading("the ledger is damaged"):
            stored = zarr.open_array(store.path / "ledger/complete", mode="r")
            seen[tuple(map(slice, stored.shape))] = stored[...]
    return seen


def write_results(store: Store, groups: Groups, states: States, ledger: Any) -> Store:
    """`ledger` marks the cells that were complete before."""
    complete = states >= State.DONE
    with writing(store.path):
        shutil.rmtree(store.work_folder / _STAGING, ignore_errors=True)
        ledger = xr.Dataset({"complete": (tuple(store.axes), (ledger | complete).astype("int8"))}, store.axes)
        staged = [_stage_group(store, *group) for group in {**groups, "ledger": ledger}.items()]
        # A group that is the same stays in place, for whoever is reading it.
        changed = {new.name: new for new in staged if _contents(new) != _contents(store.path / new.name)}
        replace(store, reduced=False).write_root(unlisted=changed)
        for name, new in changed.items():
            if (store.path / name).exists():
                (store.path / name).rename(new.with_suffix(".old"))
            new.rename(store.path / name)
        shutil.rmtree(store.work_folder / _STAGING, ignore_errors=True)
        store.consolidate()
        store = replace(store, reduced=bool(complete[wanted_cells(store)].all()))
        store.write_root()  # last, since no run looks again at a store that is marked reduced
    return store


def open_root(location: PathLike) -> Any:
    return zarr.open_group(str(location) if is_url(location) else Path(location).expanduser(), mode="r")


def read_group(root: Any, group: str) -> xr.Dataset:
    return _text_as_objects(xr.open_dataset(xr.backends.ZarrStore(root[group], mode="r"), engine="store"))


def read_groups(location: PathLike) -> dict[str, xr.Dataset]:
    """The reduced groups that a store has. They are read now, because a later run replaces their files."""
    root = open_root(location)
    with reading("the stored results cannot be read"):
        return {name: read_group(root, name).load() for name in REDUCED_GROUPS if name in root}
