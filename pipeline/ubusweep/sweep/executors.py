"""Choosing what carries out a sweep's tasks: the driver itself, or a pool of workers."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

from ubusweep.measurements.base import Values
from ubusweep.study.cells import Point, Tile
from ubusweep.sweep.clusters import Placement, Pool, connect
from ubusweep.sweep.graph import Graph
from ubusweep.sweep.in_driver import InDriver
from ubusweep.sweep.job import Job
from ubusweep.sweep.signals import unwinding_on_termination

WORKER_START_SECONDS = 1.5


class Executor(Protocol):
    def run(self, tiles: Mapping[Tile, float]) -> None:
        """Run these tiles, each given with its rough seconds."""

    def reduce(self, points: Sequence[Tile], from_trajectories: bool = False) -> dict[Point, Values]: ...


ExecutorFor = Callable[[Job], Executor]


class Workload(NamedTuple):
    tasks: int
    runs_user_code: bool = False
    seconds: float = math.inf
    """Roughly, on one core, if that is known."""


def needs_workers(placement: Placement, workload: Workload) -> bool:
    """A user's code may crash its process, and Dask replaces only a worker."""
    if workload.runs_user_code or placement.dashboard or placement.is_remote or placement.mpi:
        return True
    if placement.workers is None and workload.seconds < WORKER_START_SECONDS:
        return False
    return min(placement.slots, workload.tasks) > 1


@contextmanager
def worker_pool(placement: Placement, tasks: int, work_folder: Path | None = None) -> Iterator[Pool]:
    """With no `work_folder`, the workers' keys and logs are temporary."""
    with ExitStack() as stack:
        if work_folder is None:
            shared = Path.cwd() if placement.cluster else None  # a batch job's nodes must see it
            work_folder = Path(stack.enter_context(TemporaryDirectory(prefix=".ubusweep-", dir=shared)))
        pool = stack.enter_context(connect(placement, tasks, work_folder, preload=[Graph.__module__]))
        if pool.dashboard:
            print(f"dashboard: {pool.dashboard}", file=sys.stderr)
        yield pool


@contextmanager
def executors(
    placement: Placement, workload: Workload, progress: bool, work_folder: Path | None = None
) -> Iterator[ExecutorFor]:
    """Gives what makes a job's executor. All of them share any workers, which end on leaving."""
    if needs_workers(placement, workload):
        with worker_pool(placement, workload.tasks, work_folder) as pool:
            yield partial(Graph, pool, progress=progress)
    else:
        with unwinding_on_termination():
            yield partial(InDriver, progress=progress)
