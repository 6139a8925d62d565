"""From a placement to a pool of workers, and back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ubusweep.sweep.clusters.mpi import mpi_pool
from ubusweep.sweep.clusters.placement import Placement
from ubusweep.sweep.clusters.pool import Pool
from ubusweep.sweep.clusters.run_folder import new_run_folder
from ubusweep.sweep.clusters.running import RunningPool, open_client
from ubusweep.sweep.clusters.started import start_batch, start_local
from ubusweep.sweep.signals import uninterrupted_cleanup, unwinding_on_termination


@contextmanager
def connect(
    placement: Placement, tasks: int, work_folder: Path, preload: Sequence[str] = ()
) -> Iterator[Pool]:
    """Workers for `tasks` tasks. Whatever is started here ends on leaving, for whatever reason.

    Keys and logs go under `work_folder`, which the workers must be able to reach. The modules named in
    `preload` are imported once for all the workers of a job, and must start no threads on import.
    Meanwhile SIGTERM raises `Terminated`, which is a `KeyboardInterrupt`.
    """
    tasks = max(1, tasks)
    with unwinding_on_termination(), uninterrupted_cleanup() as cleanup:
        if placement.client is not None:
            yield RunningPool(placement.client, tasks)
        elif placement.scheduler_file is not None:
            yield RunningPool(open_client(cleanup, Path(placement.scheduler_file)), tasks)
        elif placement.mpi:
            yield mpi_pool(cleanup, tasks)
        else:
            folder = cleanup.enter_context(new_run_folder(Path(work_folder)))
            folder.write_briefing(preload, local=placement.profile is None)
            workers = min(tasks, placement.slots)
            if placement.profile is None:
                yield start_local(cleanup, folder, workers, placement.dashboard)
            else:
                yield start_batch(cleanup, folder, workers, placement.dashboard, placement.profile)
