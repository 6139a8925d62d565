"""Finding data that is damaged or has vanished, and marking its cells missing."""

import json
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zarr

from ubusweep.errors import WorkError
from ubusweep.store.cells import Cells, Outcome, State, cell_states
from ubusweep.store.checkpoints import clear_checkpoints
from ubusweep.store.files import remove_partial_files
from ubusweep.store.lock import locked
from ubusweep.store.results import REDUCED_GROUPS, read_ledger
from ubusweep.store.root import PathLike, Store, writing
from ubusweep.store.schema import CELL_ARRAYS, TRAJECTORY_ARRAYS, prepare
from ubusweep.study.cells import Point

_UNREADABLE = ValueError, TypeError, KeyError, OSError


@dataclass(frozen=True)
class Verification:
    checked: int
    damaged: list[str]
    repaired: bool


class _DamagedCell(NamedTuple):
    owner: Cells
    point: Point
    seed: int
    fault: str


def _holds_cells(name: str) -> bool:
    return name.startswith(("cells/", "trajectories/")) and Path(name).name in CELL_ARRAYS | TRAJECTORY_ARRAYS


def _damaged_arrays(store: Store) -> Iterator[str]:
    """Arrays whose description is unreadable, and coordinates and results that are not whole."""
    consolidated = json.loads((store.path / "zarr.json").read_bytes()).get("consolidated_metadata") or {}
    found = {str(file.parent.relative_to(store.path)) for file in store.path.glob("[ct]*/d*/*/zarr.json")}
    for name in sorted(found | set(consolidated.get("metadata", ()))):
        try:
            if json.loads((store.path / name / "zarr.json").read_bytes())["node_type"] == "array":
                node = zarr.open_array(store.path / name, mode="r", zarr_format=3)
                if not _holds_cells(name) and node.size:
                    node[...]
                    if node.nchunks_initialized < node.nchunks:
                        yield name
        except _UNREADABLE:
            yield name


def _fault(cells: Cells, point: Point, seed: int, state: State) -> str | None:
    try:
        outcome = next(cells.records(point, [seed]))[0, 0]
        marked = state == State.DIVERGED and cells.array("diverged")[cells.address(point, seed)]
    except (WorkError, *_UNREADABLE):
        return "its statistics are damaged"
    if (outcome == Outcome.DIVERGED) != marked:
        return "its mark of divergence is wrong"
    for name, file, where in cells.trajectory_chunks(point, seed) if outcome == Outcome.FINISHED else ():
        if not file.exists():
            return f"{name}/{file.name} has vanished"
        try:
            cells.array(name)[where]
        except _UNREADABLE:
            return f"{name}/{file.name} is damaged"
    return None


def _damaged_cells(store: Store, seen: np.ndarray) -> Iterator[_DamagedCell]:
    states = cell_states(store)
    cells = {d: Cells(store, d) for d in store.problems}
    for *index, position in np.argwhere(seen | (states >= State.DONE)):
        point, seed, state = store.point(*index), store.axes["seed"][position], states[*index, position]
        fault = _fault(cells[point.d], point, seed, state) if state >= State.DONE else "it has vanished"
        if fault:
            yield _DamagedCell(cells[point.d], point, seed, fault)


def _drop_results(store: Store) -> None:
    names = *REDUCED_GROUPS, "ledger"
    replace(store, reduced=False).write_root(unlisted=names)
    for name in names:
        shutil.rmtree(store.path / name, ignore_errors=True)


def _remake_arrays(store: Store, names: list[str]) -> None:
    """The chunks of cells stay, to be checked under their array's new description."""
    _drop_results(store)
    for name in names:
        (store.path / name / "zarr.json").unlink(missing_ok=True)
        for chunk in () if _holds_cells(name) else (store.path / name).glob("c.*"):
            chunk.unlink()
    prepare(replace(store, reduced=False))


def _forget_cells(store: Store, damaged: list[_DamagedCell]) -> None:
    _drop_results(store)
    for point in {cell.point for cell in damaged}:
        clear_checkpoints(store, point)  # they count on the states that are about to be removed
    for cell in damaged:
        cell.owner.forget(cell.point, cell.seed)


def verify(path: PathLike, repair: bool = False) -> Verification:
    """Read everything through its checksum. After a repair, `run` makes the same bits again."""
    store = Store.open(path)
    with locked(store.path) if repair else nullcontext(), writing(store.path):
        store = Store.open(path)
        arrays = list(_damaged_arrays(store))
        intact = not any(name.startswith("ledger") for name in arrays)
        seen = read_ledger(store) if intact else np.zeros(store.shape, bool)
        if repair and arrays:  # descriptions first, so that the cells under them can be read
            _remake_arrays(store, arrays)
        checked, cells = int((cell_states(store) >= State.DONE).sum()), list(_damaged_cells(store, seen))
        if repair and cells:
            _forget_cells(store, cells)
        if repair:
            remove_partial_files(store.path)
    damaged = [f"{name} is damaged or has vanished" for name in arrays]
    damaged += [f"{point}, seed {seed}: {fault}" for _, point, seed, fault in cells]
    return Verification(checked, damaged, repair and bool(damaged))
