"""Running and reducing studies from Python."""

from pathlib import Path
from typing import Any

import xarray as xr

from ubusweep.errors import InputError
from ubusweep.opening import open as open_store
from ubusweep.opening import with_results
from ubusweep.store.root import PathLike
from ubusweep.study.loading import StudyLike, load_study
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.driver import reduce_store, reduce_trajectories, require_no_failures, run_study
from ubusweep.sweep.plan import Plan, make_plan


def run(
    study: StudyLike,
    store: PathLike,
    client: Any = None,
    *,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Run the cells of a study that the store lacks, reduce, and open the store.

    They run on a Dask `client`, on the batch system that the profile `cluster` describes, or on `workers`
    local cores; by default on all of those. If cells fail, the rest are kept and `WorkError` is raised.
    """
    placement = Placement(workers=workers, cluster=Path(cluster) if cluster else None, client=client)
    run_study(load_study(study), store, placement, progress)
    require_no_failures(store)
    return open_store(store)


def reduce_results(
    store: PathLike,
    client: Any = None,
    *,
    from_trajectories: bool = False,
    study: StudyLike | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """Rebuild the results and fits from the complete cells.

    `from_trajectories` gathers them again from the stored states and leaves the store as it is. A target
    that needs a file is then loaded from `study`, never from the store.
    """
    placement = Placement(client=client)
    if from_trajectories:
        groups = reduce_trajectories(store, load_study(study) if study else None, placement, progress)
    elif study:
        raise InputError("study is only for from_trajectories")
    else:
        groups, _ = reduce_store(store, placement, progress=progress)
    return with_results(store, groups)


def plan(study: StudyLike, store: PathLike | None = None) -> Plan:
    """What the study's cells will take; with a store, only those that it lacks."""
    return make_plan(load_study(study), store)
