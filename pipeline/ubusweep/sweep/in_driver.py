"""The tasks of a sweep in the driver's own process, with no Dask."""

from collections.abc import Mapping, Sequence

from ubusweep.measurements.base import Values
from ubusweep.metrics import Array
from ubusweep.study.cells import Point, Tile
from ubusweep.sweep.job import Job
from ubusweep.sweep.progress import progress_bar
from ubusweep.sweep.signals import deferring_stops
from ubusweep.sweep.tiles import Task, in_tasks, reduction_tasks


class InDriver:
    def __init__(self, job: Job, progress: bool) -> None:
        self._job, self._progress = job, progress

    def run(self, tiles: Mapping[Tile, float]) -> None:
        tasks = _by_dimension(in_tasks(tiles, slots=1))
        with progress_bar("running", sum(tiles.values()), self._progress) as advance:
            for task in tasks:
                with deferring_stops() as stopped:
                    self._job.run(task.tiles, abandoned=stopped)
                advance(task.weight)

    def reduce(self, points: Sequence[Tile], from_trajectories: bool = False) -> dict[Point, Values]:
        tasks, rows = _by_dimension(reduction_tasks(self._job.store, points, 1, from_trajectories)), {}
        with progress_bar("reducing", sum(task.weight for task in tasks), self._progress) as advance:
            for task in tasks:
                point, seeds = task.tiles[0]
                replayed = [self._replay(point, seed) for seed in seeds] if from_trajectories else []
                rows.update(self._job.reduce(task.tiles, replayed))
                advance(task.weight)
        return rows

    def _replay(self, point: Point, seed: int) -> Array:
        with deferring_stops() as stopped:
            return self._job.replay(point, seed, stopped)


def _by_dimension(tasks: list[Task]) -> list[Task]:
    """So that each target is built once."""
    return sorted(tasks, key=lambda task: -task.tiles[0].point.d)
