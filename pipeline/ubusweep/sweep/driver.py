"""Running a study to its end, and reducing a store."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from ubusweep.errors import InputError, WorkError
from ubusweep.measurements.base import Values
from ubusweep.reduce import assemble_groups, complete_seeds
from ubusweep.store.cells import State, cell_states, wanted_cells
from ubusweep.store.checkpoints import clear_checkpoints
from ubusweep.store.extending import check_study, with_values
from ubusweep.store.files import remove_partial_files
from ubusweep.store.lock import StoreBusy, locked
from ubusweep.store.pending import discard_pending, read_pending, write_pending
from ubusweep.store.results import read_ledger, write_results
from ubusweep.store.root import PathLike, Store, writing
from ubusweep.store.schema import prepare
from ubusweep.study.cells import Point, Tile
from ubusweep.study.spec import Study
from ubusweep.sweep.clusters import Placement, Pool, connect
from ubusweep.sweep.clusters.run_folder import clear_abandoned
from ubusweep.sweep.footprint import is_buildable, least_memory, require_disk, require_memory, total_storage
from ubusweep.sweep.graph import Graph, on_worker
from ubusweep.sweep.intent import Intent, Problems, intend, pose_all
from ubusweep.sweep.job import Job
from ubusweep.sweep.precision import next_seeds
from ubusweep.sweep.tiles import in_tasks, reduction_weights, share_of, tiles_of
from ubusweep.targets import target_class

Groups = Mapping[str, xr.Dataset]
_PRELOAD = ("ubusweep.sweep.graph",)
_REDUCE_HERE_SECONDS = 3  # less than starting workers would save


@contextmanager
def _temporary_pool(placement: Placement, tasks: int) -> Iterator[Pool]:
    """Workers that leave nothing in the store. A batch job's files must be where its nodes can see them."""
    with (
        TemporaryDirectory(prefix=".ubusweep-", dir=Path.cwd() if placement.cluster else None) as folder,
        connect(placement, tasks, Path(folder), _PRELOAD) as pool,
    ):
        yield pool


def _pose(placement: Placement, study: Study, dimensions: list[int]) -> Problems:
    """A target that only the cluster's nodes can hold is checked on one of them."""
    if placement.is_remote and not all(is_buildable(study.build_target(d)) for d in dimensions):
        with _temporary_pool(placement, 1) as pool:
            return dict(on_worker(pool, partial(pose_all, study, dimensions)))
    return pose_all(study, dimensions)


@contextmanager
def _claim(study: Study, path: PathLike, placement: Placement, memory: int | None) -> Iterator[Intent]:
    """Check everything, take the store's lock, and clear away what a killed driver left."""
    existing = Store.find(path)
    for d in set(study.grid.d) - set(existing.problems if existing else ()):
        require_memory(least_memory(study.build_target(d), study.run.chains), memory, d)
    intent = intend(study, path, existing, partial(_pose, placement))
    remaining = intent.remaining()
    for d in np.array(intent.store.axes["d"])[remaining.any(axis=(0, 2, 3))].tolist():
        require_memory(intent.memory[d], memory, d)
    require_disk(intent.store, total_storage(intent.store, remaining))
    with locked(intent.store.path):
        if (current := Store.find(path)) != existing:
            intent = intend(study, path, current, partial(_pose, placement))
        with writing(intent.store.path):
            discard_pending(intent.store)
            clear_abandoned(intent.store.work_folder)
            remove_partial_files(intent.store.path)
        yield intent


def _prepared(store: Store) -> Store:
    store = replace(store, reduced=False)
    with writing(store.path):
        prepare(store)
    return store


def _store_results(store: Store, rows: Mapping[Point, Values], states: np.ndarray) -> Groups:
    groups = assemble_groups(store, rows)
    with writing(store.path):
        remove_partial_files(store.path)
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
    with _claim(study, path, placement, placement.memory_per_worker) as intent:
        tiles = tiles_of(intent.store, study, intent.remaining())
        if not tiles and intent.store.reduced and not study.run.precision:
            return
        store = _prepared(intent.store)
        if not tiles and not study.run.precision:
            states = cell_states(store)
            _store_results(store, _reduce(store, states, placement, progress), states)
            return
        most = len(list(study.points())) * study.run.max_seeds if study.run.precision else 0
        with connect(placement, max(most, len(tiles)), store.work_folder, _PRELOAD) as pool:
            if pool.dashboard:
                print(f"dashboard: {pool.dashboard}", file=sys.stderr)
            Graph(pool, Job(store, study), progress).run(in_tasks(tiles, pool.slots))
            if study.run.precision:
                store = _reach_precision(pool, store, study, progress)
            states = cell_states(store)
            rows = Graph(pool, Job(store), progress).reduce(complete_seeds(store, states))
        _store_results(store, rows, states)
        if unseen := (wanted_cells(store) & (states == State.MISSING)).sum():
            raise WorkError(f"{unseen:,} cells were run and are not in {path}: run again to resume")


def prepare_store(study: Study, path: PathLike) -> int:
    """Make the store ready for `run_part`, and count the tiles that it would share out."""
    if study.run.precision:
        raise InputError("[run] precision needs a driver between its rounds: use `ubusweep run`")
    with _claim(study, path, Placement(), None) as intent:
        store, pending = _prepared(intent.store), intent.remaining()
        write_pending(store, pending)
        return len(tiles_of(store, study, pending))


def run_part(study: Study, path: PathLike, part: int, parts: int, isolated: bool = False) -> list[Tile]:
    """Run one share of a prepared store's cells on one core. Gives the tiles that failed.

    They run in this process, or if `isolated` in a worker, which is replaced if a cell crashes it.
    """
    if not 0 <= part < parts:
        raise InputError(f"part must be from 0 to {parts - 1}, not {part}")
    with locked(Store.open(path).path, shared=True):
        store = Store.open(path)
        check_study(store, study.describe())
        if store.study != study.describe():
            raise InputError(f"{path} was prepared for another grid: run `ubusweep prepare` first")
        job, share = Job(store, study), share_of(tiles_of(store, study, read_pending(store)), part, parts)
        tasks = in_tasks({tile: weight for tile, weight in share.items() if not job.finished(tile)}, 1)
        if isolated and tasks:
            with _temporary_pool(Placement(workers=1), 1) as pool:
                Graph(pool, job, progress=False).run(tasks)
        else:
            job.run([tile for task in tasks for tile in task.tiles])
        return [tile for tile in share if not job.finished(tile)]


def _reduce(store: Store, states: np.ndarray, placement: Placement, progress: bool) -> dict[Point, Values]:
    points = complete_seeds(store, states)
    if placement.client is None and sum(reduction_weights(store, points).values()) < _REDUCE_HERE_SECONDS:
        return Job(store).reduce(points)
    with _temporary_pool(placement, len(points)) as pool:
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
        if held and not store.reduced:
            _prepared(store)  # its driver may have been killed halfway through this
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
    with _temporary_pool(placement, sum(len(tile.seeds) for tile in points)) as pool:
        return assemble_groups(
            store, Graph(pool, Job(store, study), progress).reduce(points, from_trajectories=True)
        )
