"""Taking a store for a study, once everything has been checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ubusweep.store.files import remove_partial_files
from ubusweep.store.lock import locked
from ubusweep.store.pending import discard_pending
from ubusweep.store.root import PathLike, Store, writing
from ubusweep.store.schema import prepare
from ubusweep.study.spec import Study
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.clusters.run_folder import clear_abandoned
from ubusweep.sweep.executors import worker_pool
from ubusweep.sweep.footprint import is_buildable, least_memory, require_disk, require_memory, total_storage
from ubusweep.sweep.graph import on_worker
from ubusweep.sweep.intent import Intent, Problems, intend, pose_all
from ubusweep.sweep.tiles import dimensions_of


def _pose(placement: Placement, study: Study, dimensions: list[int]) -> Problems:
    """A target that only the cluster's nodes can hold is checked on one of them."""
    if placement.is_remote and not all(is_buildable(study.build_target(d)) for d in dimensions):
        with worker_pool(placement, 1) as pool:
            return dict(on_worker(pool, partial(pose_all, study, dimensions)))
    return pose_all(study, dimensions)


@contextmanager
def claim(study: Study, path: PathLike, placement: Placement, memory: int | None) -> Iterator[Intent]:
    """Check everything, take the store's lock, and clear away what a killed driver left.

    `memory` is what a cell may use, or None if that is not known.
    """
    existing = Store.find(path)
    for d in set(study.grid.d) - set(existing.problems if existing else ()):
        require_memory(least_memory(study.build_target(d), study.run.chains), memory, d)
    intent = intend(study, path, existing, partial(_pose, placement))
    remaining = intent.remaining()
    for d in dimensions_of(intent.store, remaining):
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


def prepared(store: Store) -> Store:
    """With arrays on disk for all of its cells, and marked as not reduced. The caller holds the lock."""
    store = replace(store, reduced=False)
    with writing(store.path):
        prepare(store)
    return store
