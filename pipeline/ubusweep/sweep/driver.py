"""What a driver does: running a study to its end or in parts, and reducing a store."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress

from ubusweep.errors import InputError, WorkError
from ubusweep.measurements.base import Values
from ubusweep.reduce import assemble_groups, complete_seeds
from ubusweep.store.cells import State, States, cell_states, wanted_cells
from ubusweep.store.checkpoints import clear_checkpoints
from ubusweep.store.extending import check_study
from ubusweep.store.files import remove_partial_files
from ubusweep.store.lock import StoreBusy, locked
from ubusweep.store.pending import read_pending, write_pending
from ubusweep.store.results import Groups, read_groups, read_ledger, write_results
from ubusweep.store.root import PathLike, Store, writing
from ubusweep.store.status import status
from ubusweep.study.cells import Point, Tile
from ubusweep.study.spec import Study
from ubusweep.sweep.claim import claim, prepared
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.executors import WORKER_START_SECONDS, Workload, executors
from ubusweep.sweep.job import Job
from ubusweep.sweep.precision import reach_precision
from ubusweep.sweep.tiles import reduction_weights, share_of, tiles_of
from ubusweep.targets import target_class


def _reduce(store: Store, states: States, placement: Placement, progress: bool) -> dict[Point, Values]:
    points = complete_seeds(store, states)
    if placement.client is None and sum(reduction_weights(store, points).values()) < WORKER_START_SECONDS:
        return Job(store).reduce(points)
    with executors(placement, Workload(len(points)), progress) as executor_for:
        return executor_for(Job(store)).reduce(points)


def _store_results(store: Store, rows: Mapping[Point, Values], states: States) -> Groups:
    groups = assemble_groups(store, rows)
    with writing(store.path):
        remove_partial_files(store.path)
        if write_results(store, groups, states, read_ledger(store)).reduced:
            clear_checkpoints(store)
    return groups


def run_study(study: Study, path: PathLike, placement: Placement, progress: bool = True) -> Groups:
    """Run the missing cells and give the results. Cells that fail are recorded in the store."""
    with claim(study, path, placement, placement.memory_per_worker) as intent:
        tiles = tiles_of(intent.store, study, intent.remaining())
        if study.run.precision:
            most = len(list(study.points())) * study.run.max_seeds
            workload = Workload(max(most, len(tiles)), study.runs_user_code)
        elif tiles:
            workload = Workload(len(tiles), study.runs_user_code, sum(tiles.values()))
        else:
            if not intent.store.reduced:
                states = cell_states(store := prepared(intent.store))
                _store_results(store, _reduce(store, states, placement, progress), states)
            return read_groups(intent.store.path)  # while the lock keeps other runs out
        store = prepared(intent.store)
        with executors(placement, workload, progress, store.work_folder) as executor_for:
            executor_for(Job(store, study)).run(tiles)
            if study.run.precision:
                store = reach_precision(executor_for, store, study)
            states = cell_states(store)
            rows = executor_for(Job(store)).reduce(complete_seeds(store, states))
        groups = _store_results(store, rows, states)
        if unseen := (wanted_cells(store) & (states == State.MISSING)).sum():
            raise WorkError(f"{unseen:,} cells were run and are not in {path}: run again to resume")
        return groups


def require_no_failures(path: PathLike) -> None:
    counts = status(path)
    for cell, traceback in counts.failures.items():
        raise WorkError(
            f"{counts.failed} cells failed, the first ({cell}) with: {traceback.splitlines()[-1]} "
            "`ubusweep status` shows tracebacks, and running again retries them"
        )


def prepare_store(study: Study, path: PathLike) -> int:
    """Make the store ready for `run_part`, and count the tiles that it would share out."""
    if study.run.precision:
        raise InputError("[run] precision needs a driver between its rounds: use `ubusweep run`")
    with claim(study, path, Placement(), None) as intent:
        store, pending = prepared(intent.store), intent.remaining()
        write_pending(store, pending)
        return len(tiles_of(store, study, pending))


def run_part(study: Study, path: PathLike, part: int, parts: int, isolated: bool = False) -> list[Tile]:
    """Run one share of a prepared store's cells on one core. Gives the tiles that failed.

    They run in this process, but if `isolated` a user's target runs in a worker, which it may crash.
    """
    if not 0 <= part < parts:
        raise InputError(f"part must be from 0 to {parts - 1}, not {part}")
    with locked(Store.open(path).path, shared=True):
        store = Store.open(path)
        check_study(store, study.describe())
        if store.study != study.describe():
            raise InputError(f"{path} was prepared for another grid: run `ubusweep prepare` first")
        job, share = Job(store, study), share_of(tiles_of(store, study, read_pending(store)), part, parts)
        if left := {tile: weight for tile, weight in share.items() if not job.finished(tile)}:
            workload = Workload(len(left), isolated and study.runs_user_code)
            with executors(Placement(workers=1), workload, progress=False) as executor_for:
                executor_for(job).run(left)
        return [tile for tile in share if not job.finished(tile)]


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
            prepared(store)  # its driver may have been killed halfway through this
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
    workload = Workload(sum(len(tile.seeds) for tile in points), study.runs_user_code)
    with executors(placement, workload, progress) as executor_for:
        rows = executor_for(Job(store, study)).reduce(points, from_trajectories=True)
    return assemble_groups(store, rows)
