"""Cutting the cells that are still to run into tasks."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np

from ubusweep.measurements import measurement_at
from ubusweep.simulate import tile_size
from ubusweep.store.root import Store
from ubusweep.study.cells import Tile
from ubusweep.study.spec import Study

_CELL_SECONDS = 0.001  # to write a cell's files
_TASK_SECONDS = 2.0  # a task costs the scheduler about a thousandth of this
_DRIVER_SECONDS = 0.01  # tasks end at most this often over all slots, so that the driver keeps up
_TASKS_PER_SLOT = 8


class Task(NamedTuple):
    tiles: list[Tile]
    weight: float
    suspect: bool = False
    """Whether workers died while they had it. It is then one tile."""

    def suspects(self, tiles: Iterable[Tile]) -> list[Task]:
        """A task for each of those tiles of this one."""
        return [Task([tile], self.weight / len(self.tiles), suspect=True) for tile in tiles]


def dimensions_of(store: Store, chosen: Any) -> list[int]:
    """The d of the chosen cells, ascending."""
    return sorted(compress(store.axes["d"], chosen.any(axis=(0, 2, 3))))


def _blocks(seeds: Iterable[int], size: int) -> list[tuple[int, ...]]:
    """A seed's block follows from its value alone, whatever other seeds there are."""
    return [tuple(group) for _, group in groupby(sorted(seeds), lambda seed: seed // size)]


def tiles_of(store: Store, study: Study, chosen: Any) -> dict[Tile, float]:
    """The chosen cells in tiles, longest first, each with a rough number of seconds."""

    @cache
    def size_and_gradient_seconds(d: int) -> tuple[int, float]:
        problem, target = store.problems[d], study.build_target(d)
        seconds = d * 1e-9 if problem.separable else 1e-6 + d * 4e-9 + target.bytes_held * 3e-11
        return tile_size(problem, target), seconds * problem.chains

    seeds, tiles = np.array(store.axes["seed"]), {}
    for index in zip(*np.nonzero(chosen.any(axis=-1)), strict=True):
        point = store.point(*index)
        problem, (size, seconds) = store.problems[point.d], size_and_gradient_seconds(point.d)
        gradients = sum(level.gradients_per_step for level in measurement_at(problem, point).levels)
        seed_seconds = seconds * gradients * problem.walk(point).steps
        for group in _blocks(seeds[chosen[index]].tolist(), size):
            running = len(group) if problem.separable else size
            tiles[Tile(point, group)] = running * seed_seconds + len(group) * _CELL_SECONDS
    return dict(sorted(tiles.items(), key=lambda item: (-item[1], item[0])))


def in_tasks(tiles: Mapping[Tile, float], slots: int) -> list[Task]:
    """Small tiles are batched, though never so far that a slot would stand idle for long at the end.

    A batch has one d, since a worker keeps only the last target that it built.
    """
    limit = min(max(_TASK_SECONDS, _DRIVER_SECONDS * slots), sum(tiles.values()) / (_TASKS_PER_SLOT * slots))
    tasks: list[Task] = []
    latest: dict[int, int] = {}
    for tile, weight in tiles.items():
        index = latest.get(tile.point.d)
        if index is not None and tasks[index].weight + weight <= limit:
            tasks[index].tiles.append(tile)
            tasks[index] = tasks[index]._replace(weight=tasks[index].weight + weight)
        else:
            latest[tile.point.d] = len(tasks)
            tasks.append(Task([tile], weight))
    return sorted(tasks, key=lambda task: -task.weight)


def reduction_weights(store: Store, points: Iterable[Tile]) -> dict[Tile, float]:
    """The rough seconds that each point takes to reduce."""

    def seconds(tile: Tile) -> float:
        each_seed = 5e-5 + store.problems[tile.point.d].layout["size"] * 3e-8
        return 0.003 + tile.point.d * 1e-7 + len(tile.seeds) * each_seed

    return {tile: seconds(tile) for tile in points}


def reduction_tasks(store: Store, points: Iterable[Tile], slots: int, from_trajectories: bool) -> list[Task]:
    """From trajectories, each task is one point."""
    if from_trajectories:
        return [Task([tile], tile.point.d * len(tile.seeds)) for tile in points]
    return in_tasks(reduction_weights(store, points), slots)


def share_of(tiles: Mapping[Tile, float], part: int, parts: int) -> dict[Tile, float]:
    """One of `parts` shares of tiles in order of length, dealt back and forth to even them out."""
    return {
        tile: weight
        for index, (tile, weight) in enumerate(tiles.items())
        if part in (index % (2 * parts), 2 * parts - 1 - index % (2 * parts))
    }
