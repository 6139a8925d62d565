"""Running a study to its end, and reducing a store."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from ubusweep.errors import InputError
from ubusweep.measurements.base import Values
from ubusweep.reduce import assemble_groups, complete_seeds
from ubusweep.store.cells import State, cell_states, wanted_cells
from ubusweep.store.checkpoints import clear_checkpoints
from ubusweep.store.extending import check_study, with_values
from ubusweep.store.lock import StoreBusy, locked
from ubusweep.store.results import read_ledger, write_results
from ubusweep.store.root import PathLike, Store, writing
from ubusweep.store.schema import prepare
from ubusweep.study.cells import Point, Tile
from ubusweep.study.spec import Study
from ubusweep.sweep.clusters import Placement, Pool, connect
from ubusweep.sweep.graph import Graph
from ubusweep.sweep.job import Job
from ubusweep.sweep.plan import Intent, intend
from ubusweep.sweep.precision import next_seeds
from ubusweep.sweep.resources import require_disk, require_memory, total_storage
from ubusweep.sweep.tiles import in_tasks, reduction_weights, share_of, tiles_of
from ubusweep.targets import target_class

Groups = Mapping[str, xr.Dataset]
_PRELOAD = ("ubusweep.sweep.graph",)
_REDUCE_HERE_SECONDS = 3  # less than starting workers would save


@contextmanager
def _claim(study: Study, path: PathLike, memory: int | None) -> Iterator[Intent]:
    """Check everything, then take the store's lock."""
    existing = Store.find(path)
    intent = intend(study, path, existing)
    remaining = intent.remaining()
    for d in np.array(intent.store.axes["d"])[remaining.any(axis=(0, 2, 3))].tolist():
        require_memory(intent.memory[d], memory, d)
    require_disk(intent.store, total_storage(intent.store, remaining))
    with locked(intent.store.path):
        current = Store.find(path)
        yield intent if current == existing else intend(study, path, current)


def _prepared(store: Store) -> Store:
    store = replace(store, reduced=False)
    with writing(store.path):
        prepare(store)
    return store


def _store_results(store: Store, rows: Mapping[Point, Values], states: np.ndarray) -> Groups:
    groups = assemble_groups(store, rows)
    if write_results(store, groups, states, read_ledger(store)).reduced:
        clear_checkpoints(store)
    return groups


def _reach_precision(pool: Pool, store: Store, study: Study, progress: bool) -> Store:
    seeds = dict.fromkeys(study.points(), study.grid.seeds)
    while seeds:
        states = cell_states(store)
        done = [
            Tile(*item)
            for item in seeds.items()
            if (states[store.cells_index(Tile(*item))] >= State.DONE).all()
        ]
        rows = Graph(pool, Job(store), progress).reduce(done)
        seeds = {point: more for point, old in done if (more := next_seeds(study, old, rows[point])) != old}
        store = _prepared(with_values(store, seed=sorted({seed for more in seeds.values() for seed in more})))
        states = cell_states(store)
        chosen = np.zeros(states.shape, bool)
        for item in seeds.items():
            chosen[store.cells_index(Tile(*item))] = True
        tiles = tiles_of(store, study, chosen & (states < State.DONE))
        Graph(pool, Job(store, study), progress).run(in_tasks(tiles, pool.slots))
    return store


def run_study(study: Study, path: PathLike, placement: Placement, progress: bool = True) -> None:
    """Run the missing cells and reduce. Cells that fail are recorded in the store."""
    with _claim(study, path, placement.memory_per_worker) as intent:
        tiles = tiles_of(intent.store, study, intent.remaining())
        if not tiles and intent.store.reduced and not study.run.precision:
            return
        store = _prepared(intent.store)
        if not tiles and not study.run.precision:
            states = cell_states(store)
            _store_results(store, _reduce(store, states, Placement(), progress), states)
            return
        most = placement.slots if study.run.precision else len(tiles)
        with connect(placement, max(most, len(tiles)), store.work_folder, _PRELOAD) as pool:
            if pool.dashboard:
                print(f"dashboard: {pool.dashboard}", file=sys.stderr)
            Graph(pool, Job(store, study), progress).run(in_tasks(tiles, pool.slots))
            if study.run.precision:
                store = _reach_precision(pool, store, study, progress)
            states = cell_states(store)
            rows = Graph(pool, Job(store), progress).reduce(complete_seeds(store, states))
        _store_results(store, rows, states)


def prepare_store(study: Study, path: PathLike) -> int:
    """Make the store ready for `run_part`, and count the tiles that it would share out."""
    if study.run.precision:
        raise InputError("[run] precision needs a driver between its rounds: use `ubusweep run`")
    with _claim(study, path, None) as intent:
        return len(tiles_of(_prepared(intent.store), study, intent.remaining()))


def run_part(study: Study, path: PathLike, part: int, parts: int) -> list[Tile]:
    """Run one share of a prepared store's cells in this process. Gives the tiles that failed."""
    if not 0 <= part < parts:
        raise InputError(f"part must be from 0 to {parts - 1}, not {part}")
    store = Store.open(path)
    check_study(store, study.describe())
    if store.study != study.describe():
        raise InputError(f"{path} was prepared for another grid: run `ubusweep prepare` first")
    # Shares are of all cells, so that parts which start at different times still agree on them.
    wanted = wanted_cells(store)
    mine = {
        (tile.point, seed)
        for tile in share_of(list(tiles_of(store, study, wanted)), part, parts)
        for seed in tile.seeds
    }
    missing = tiles_of(store, study, wanted & (cell_states(store) < State.DONE))
    tiles, job = [tile for tile in missing if (tile.point, tile.seeds[0]) in mine], Job(store, study)
    job.run(tiles)
    return [tile for tile in tiles if not job.finished(tile)]


@contextmanager
def _readers(placement: Placement, tasks: int) -> Iterator[Pool]:
    """Workers that leave nothing in the store. A batch job's files must be where its nodes can see them."""
    with (
        TemporaryDirectory(prefix=".ubusweep-", dir=Path.cwd() if placement.cluster else None) as folder,
        connect(placement, tasks, Path(folder), _PRELOAD) as pool,
    ):
        yield pool


def _reduce(store: Store, states: np.ndarray, placement: Placement, progress: bool) -> dict[Point, Values]:
    points = complete_seeds(store, states)
    if placement == Placement() and sum(reduction_weights(store, points).values()) < _REDUCE_HERE_SECONDS:
        return Job(store).reduce(points)
    with _readers(placement, len(points)) as pool:
        return Graph(pool, Job(store), progress).reduce(points)


def reduce_store(
    path: PathLike, placement: Placement, write: bool = True, progress: bool = True
) -> tuple[Groups, bool]:
    """The results of the complete cells, and whether they were stored. During a run they are not."""
    store, held = Store.open(path), False
    with ExitStack() as stack:
        with suppress(StoreBusy):
            if write:
                stack.enter_context(locked(store.path))
                store, held = Store.open(path), True
        states = cell_states(store)
        rows = _reduce(store, states, placement, progress)
        return _store_results(store, rows, states) if held else assemble_groups(store, rows), held


def reduce_trajectories(
    path: PathLike, study: Study | None, placement: Placement, progress: bool = True
) -> Groups:
    """Results from the stored states alone. The store is not changed, and none of its text is run."""
    store = Store.open(path)
    stored = store.study
    if stored["measure"]["kind"] != "bias" or not stored["run"]["refine"] or stored["run"]["keep"] == 0:
        raise InputError(
            f"{path} keeps no coupled trajectories: that needs a bias study with refine and keep above 0"
        )
    if study is None:
        if target_class(stored["target"]["kind"]).path_keys:
            raise InputError(
                f"a {stored['target']['kind']} target is loaded only from a study file: give --study"
            )
        study = Study(**stored)
    check_study(store, study.describe())
    points = complete_seeds(store, cell_states(store))
    with _readers(placement, sum(len(tile.seeds) for tile in points)) as pool:
        return assemble_groups(
            store, Graph(pool, Job(store, study), progress).reduce(points, from_trajectories=True)
        )
