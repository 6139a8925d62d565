"""The tasks of a sweep on a Dask cluster, with a bounded number in flight."""

import queue
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle

from ubusweep.errors import WorkError
from ubusweep.measurements.base import Values
from ubusweep.store.checkpoints import Starts
from ubusweep.study.cells import Point, Tile
from ubusweep.sweep.clusters import Pool
from ubusweep.sweep.job import Job
from ubusweep.sweep.packing import packed
from ubusweep.sweep.progress import progress_bar
from ubusweep.sweep.tiles import Task, in_tasks, reduction_tasks

_IN_FLIGHT_PER_SLOT = 4
_POLL_SECONDS = 0.5
_FETCH_SECONDS = 30
_FRUITLESS_STARTS = 3
_KILLED = (
    "Workers kept dying in this cell before it reached a checkpoint. "
    "Its gradient may crash, or it may need more memory or wall time.\n"
)


def run_cells(job: Job, tiles: list[Tile]) -> None:
    from distributed import get_worker
    from distributed.worker import thread_state

    # Dask cannot stop a running task, so the task looks for itself whether anyone still wants it.
    task = get_worker().state.tasks[thread_state.key]
    job.run(tiles, abandoned=lambda: task.state == "cancelled")


def run_suspect(job: Job, tiles: list[Tile]) -> None:
    """Notes the start, so that a tile that kills its workers is told from one that only waited."""
    Starts(job.store, *tiles).add()
    run_cells(job, tiles)


def reduce_cells(job: Job, tiles: list[Tile], *replayed: Any) -> dict[Point, Values]:
    return job.reduce(tiles, replayed)


def replay_cell(job: Job, cell: tuple[Point, int]) -> Any:
    return job.replay(*cell)


class _Opaque:
    """Keeps Dask from searching a long argument for keys and futures."""

    def __init__(self, function: Callable[..., Any], argument: Any) -> None:
        self._function, self._argument, self.__name__ = function, argument, function.__name__

    def __call__(self, job: Job, *rest: Any) -> Any:
        return self._function(job, self._argument, *rest)


def _outcome(future: Any) -> None:
    """Raise what a task raised. One that returns nothing need not be asked, so its worker may be gone."""
    if future.status in ("error", "cancelled"):
        future.result()


def _fetched(future: Any) -> Any:
    """Raises `TimeoutError` if the worker died with the result, where Dask would wait for another."""
    if future.status == "lost":
        raise TimeoutError
    return future.result(_FETCH_SECONDS)


def _call_packed(function: bytes) -> Any:
    return cloudpickle.loads(function)()


def on_worker(pool: Pool, function: Callable[[], Any]) -> Any:
    """The result of one call."""
    from distributed import KilledWorker

    future = pool.client.submit(_call_packed, packed(function), pure=False)
    while True:
        pool.check()
        try:
            return future.result(_FETCH_SECONDS if future.status == "finished" else _POLL_SECONDS)
        except TimeoutError:
            continue
        except KilledWorker:
            raise WorkError("workers kept dying as they built the target. It may need more memory") from None


class Graph:
    """One job's tasks on a pool. Those whose workers die are submitted again."""

    def __init__(self, pool: Pool, job: Job, progress: bool) -> None:
        self._pool, self._job, self._progress = pool, job, progress
        # Unlike scattered data, this is made again if the workers that hold it die.
        self._shipped = pool.client.submit(cloudpickle.loads, packed(job), pure=False)

    def _submit(self, function: Callable[..., Any], argument: Any, *inputs: Any) -> Any:
        return self._pool.client.submit(_Opaque(function, argument), self._shipped, *inputs, pure=False)

    def _drive(
        self,
        label: str,
        tasks: Sequence[Task],
        submit: Callable[[Task], Any],
        collect: Callable[[Any], Any],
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
                    self._require_loaded()
                    try:
                        results.append(collect(future))
                    except TimeoutError:
                        again = [task]
                    except KilledWorker:
                        again = after_kill(task)
                    except CancelledError as error:
                        raise WorkError(f"the scheduler dropped the sweep's tasks: {error}") from None
                    waiting.extendleft(again)
                    advance(task.weight - sum(part.weight for part in again))
        finally:
            if flying and self._pool.client.status == "running":
                self._pool.client.cancel(list(flying))
        return results

    def _require_loaded(self) -> None:
        if self._shipped.status == "error":
            raise WorkError(f"the workers cannot load the study: {self._shipped.exception()!r}")

    def run(self, tiles: Mapping[Tile, float]) -> None:
        self.run_tasks(in_tasks(tiles, self._pool.slots))

    def run_tasks(self, tasks: Sequence[Task]) -> None:
        def submit(task: Task) -> Any:
            return self._submit(run_suspect if task.suspect else run_cells, task.tiles)

        def after_kill(task: Task) -> list[Task]:
            """After a few deaths Dask blames every task that those workers had, even one that only waited.

            A tile is at fault only if it is seen to start again and again from the same checkpoint.
            """
            left = [tile for tile in task.tiles if not self._job.finished(tile)]
            for tile in left:
                if not task.suspect:
                    Starts(self._job.store, tile).reset()
                elif Starts(self._job.store, tile).count() >= _FRUITLESS_STARTS:
                    self._job.record_failure(tile, _KILLED)
                    return []
            return task.suspects(left)

        self._drive("running", tasks, submit, _outcome, after_kill)

    def reduce(self, points: Sequence[Tile], from_trajectories: bool = False) -> dict[Point, Values]:
        """Seeds are merged on the workers, so the driver holds a few numbers a point and no more."""
        tasks = reduction_tasks(self._job.store, points, self._pool.slots, from_trajectories)

        def submit(task: Task) -> Any:
            point, seeds = task.tiles[0]
            replays = (
                [self._submit(replay_cell, (point, seed)) for seed in seeds] if from_trajectories else []
            )
            return self._submit(reduce_cells, task.tiles, *replays)

        def after_kill(task: Task) -> list[Task]:
            if task.suspect:
                raise WorkError(f"workers kept dying in the reduction of {task.tiles[0].point}")
            return task.suspects(task.tiles)

        parts = self._drive("reducing", tasks, submit, _fetched, after_kill)
        return {point: values for part in parts for point, values in part.items()}
