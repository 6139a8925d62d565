"""How far a store has got. Safe during a run, and needs neither Numba nor the target."""

from dataclasses import dataclass

import numpy as np

from ubusweep.store.cells import Cells, State, cell_states, wanted_cells
from ubusweep.store.root import PathLike, Store

_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class Status:
    """Counts of cells. `missing` ones are those of the latest study that have neither finished nor failed."""

    done: int
    missing: int
    diverged: int
    failed: int
    failures: dict[str, str]
    """The tracebacks of the first few failed cells."""


def status(path: PathLike) -> Status:
    store = Store.open(path)
    states, wanted = cell_states(store), wanted_cells(store)
    # Seeds that `precision` added are not in the grid, but their points are.
    failed = (states == State.FAILED) & (
        wanted.any(axis=-1, keepdims=True) if store.study["run"]["precision"] else wanted
    )
    failures = {}
    for *index, position in np.argwhere(failed)[:_FAILURES_SHOWN]:
        point, seed = store.point(*index), store.axes["seed"][position]
        failures[f"{point}, seed {seed}"] = Cells(store, point.d).error(point, seed)
    chosen = states == State.DONE, wanted & (states == State.MISSING), states == State.DIVERGED, failed
    done, missing, diverged, failed_count = (int(cells.sum()) for cells in chosen)
    return Status(done, missing, diverged, failed_count, failures)
