"""The tasks of a sweep on a Dask cluster, with a bounded number in flight."""

import queue
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from ubusweep.errors import WorkError
from ubusweep.measurements.base import Values
from ubusweep.store.checkpoints import Checkpoint
from ubusweep.study.cells import Point, Tile
from ubusweep.sweep.clusters import Pool
from ubusweep.sweep.job import Job
from ubusweep.sweep.progress import progress_bar
from ubusweep.sweep.tiles import Task, in_tasks, reduction_weights

_IN_FLIGHT_PER_SLOT = 4
_POLL_SECONDS = 0.5
_KILLED = (
    "Workers kept dying in this cell before it reached a checkpoint. It may need more memory or wall time.\n"
)


def run_cells(job: Job, tiles: tuple[Tile, ...]) -> None:
    from distributed import get_worker
    from distributed.worker import thread_state

    # Dask cannot stop a running task, so the task looks for itself whether anyone still wants it.
    task = get_worker().state.tasks[thread_state.key]
    job.run(tiles, abandoned=lambda: task.state == "cancelled")


def reduce_cells(job: Job, tiles: tuple[Tile, ...], *replayed: Any) -> dict[Point, Values]:
    return job.reduce(tiles, replayed or None)


class _Opaque:
    """Keeps Dask from searching a long argument for keys and futures."""

    def __init__(self, function: Callable[..., Any], argument: Any) -> None:
        self._function, self._argument, self.__name__ = function, argument, function.__name__

    def __call__(self, job: Job, *rest: Any) -> Any:
        return self._function(job, self._argument, *rest)


def replay_cell(job: Job, cell: tuple[Point, int]) -> Any:
    return job.replay(*cell)


class Graph:
    def __init__(self, pool: Pool, job: Job, progress: bool) -> None:
        self._pool, self._job, self._progress = pool, job, progress
        # Unlike scattered data, this is made again if the workers that hold it die.
        self._shipped = pool.client.submit(cloudpickle.loads, cloudpickle.dumps(job), pure=False)

    def _submit(self, function: Callable[..., Any], argument: Any, *inputs: Any) -> Any:
        return self._pool.client.submit(_Opaque(function, argument), self._shipped, *inputs, pure=False)

    def _drive(
        self,
        label: str,
        tasks: Sequence[Task],
        submit: Callable[[Task], Any],
        after_kill: Callable[[Task], list[Task]],
    ) -> list[Any]:
        from distributed import KilledWorker

        waiting, flying, results = deque(tasks), dict[Any, Task](), []
        landed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            with progress_bar(label, sum(task.weight for task in tasks), self._progress) as advance:
                while waiting or flying:
                    while waiting and len(flying) < _IN_FLIGHT_PER_SLOT * self._pool.slots:
                        future = submit(task := waiting.popleft())
                        flying[future] = task
                        future.add_done_callback(landed.put)
                    self._pool.check()
                    try:
                        future = landed.get(timeout=_POLL_SECONDS)
                    except queue.Empty:
                        continue
                    task, again = flying.pop(future), []
                    try:
                        results.append(future.result())
                    except KilledWorker:
                        waiting.extendleft(again := after_kill(task))
                    advance(task.weight - sum(part.weight for part in again))
        finally:
            if flying and self._pool.client.status == "running":
                self._pool.client.cancel(list(flying))
        return results

    def run(self, tasks: Sequence[Task]) -> None:
        stamps: dict[Tile, int] = {}

        def after_kill(task: Task) -> list[Task]:
            """Dask gives up after a few deaths. A cell that outlasts its jobs is still getting somewhere."""
            left = [tile for tile in task.tiles if not self._job.finished(tile)]
            if len(task.tiles) == 1 and left:
                stamp = Checkpoint(self._job.store, left[0]).stamp
                if stamps.get(left[0]) == stamp:
                    self._job.record_failure(left[0], _KILLED)
                    return []
                stamps[left[0]] = stamp
            return [Task([tile], task.weight / len(task.tiles)) for tile in left]

        self._drive("running", tasks, lambda task: self._submit(run_cells, task.tiles), after_kill)

    def reduce(self, points: Sequence[Tile], from_trajectories: bool = False) -> dict[Point, Values]:
        """Seeds are merged on the workers, so the driver holds a few numbers a point and no more."""
        weights, killed = reduction_weights(self._job.store, points), set[Tile]()
        tasks = in_tasks(weights, self._pool.slots)
        if from_trajectories:
            tasks = [Task([tile], tile.point.d * len(tile.seeds)) for tile in points]

        def submit(task: Task) -> Any:
            point, seeds = task.tiles[0]
            replays = (
                [self._submit(replay_cell, (point, seed)) for seed in seeds] if from_trajectories else []
            )
            return self._submit(reduce_cells, task.tiles, *replays)

        def after_kill(task: Task) -> list[Task]:
            if task.tiles[0] in killed:
                raise WorkError(f"workers kept dying in the reduction of {task.tiles[0].point}")
            killed.add(task.tiles[0])
            return [task]

        parts = self._drive("reducing", tasks, submit, after_kill)
        return {point: values for part in parts for point, values in part.items()}
